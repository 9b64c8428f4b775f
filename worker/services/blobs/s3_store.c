#include "worker/services/blobs/s3_store.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/name.h"
#include "worker/services/blobs/s3_client.h"
#include "worker/services/blobs/s3_xml.h"

#include <curl/curl.h>

enum {
    CLOCK_STEP_MS = 1000, /* S3 tells time in seconds, and nothing may expire early */
    MAX_PAGE_BYTES = 4 << 20,
};

struct s3_store {
    struct store store;
    struct s3_client *client;
};

/* Where a listing goes on: after a key, or else at the server's token. Both are empty for the first page. */
struct position {
    char *key, *token;
};

struct reading {
    const struct store *store;
    struct s3_request request;
    struct sink sink;
};

static struct s3_client *client_of(const struct store *store)
{
    return ((const struct s3_store *)store)->client;
}

static bool is_expired(const struct store *store, int64_t age_ms)
{
    return age_ms - CLOCK_STEP_MS >= store->ttl_ms;
}

static int put(struct store *store, const char *key, const struct payload *payload, const atomic_bool *stop,
               struct error *error)
{
    struct s3_request request = {.method = "PUT", .key = key, .payload = payload, .stop = stop};
    return s3_perform(client_of(store), &request, error);
}

static int take_if_alive(void *context, struct slice bytes, struct error *error)
{
    const struct reading *reading = context;
    if (is_expired(reading->store, reading->request.object.age_ms))
        return store_lacks(error);
    return reading->sink.take(reading->sink.context, bytes, error);
}

static int64_t get(struct store *store, const char *key, struct range range, struct sink sink,
                   const atomic_bool *stop, struct error *error)
{
    struct reading reading = {store, {.method = "GET", .key = key, .stop = stop}, sink};
    struct s3_request *request = &reading.request;
    request->range = range.offset > 0 || range.length != WHOLE ? &range : NULL;
    request->sink = (struct sink){take_if_alive, &reading};
    int status = range.length > 0 ? s3_perform(client_of(store), request, error) : -ERANGE;

    /* S3 has no empty ranges. */
    if (status == -ERANGE) {
        *request = (struct s3_request){.method = "HEAD", .key = key, .stop = stop};
        status = s3_perform(client_of(store), request, error);
    }
    if (status < 0)
        return status;
    return is_expired(store, request->object.age_ms) ? store_lacks(error) : request->object.size;
}

static void append_parameter(struct buffer *query, const char *name, struct slice value)
{
    char *escaped = alloc_checked(curl_easy_escape(NULL, value.data, (int)value.size));
    buffer_printf(query, "%s%s=%s", query->size > 0 ? "&" : "", name, escaped);
    alloc_require(!query->failed);
    curl_free(escaped);
}

static int take_page(void *context, struct slice bytes, struct error *error)
{
    struct buffer *page = context;
    if (page->size > MAX_PAGE_BYTES)
        return error_set(error, EIO, "the blob store's listing has no end");
    return buffer_sink(page).take(page, bytes, error);
}

static int read_page(struct store *store, const char *folder, const struct position *position,
                     struct buffer *page, const atomic_bool *stop, struct error *error)
{
    AUTO_FREE char *prefix = alloc_printf("%s%s", s3_client_prefix(client_of(store)), folder);
    AUTO_BUFFER struct buffer query = {0};
    if (*position->token)
        append_parameter(&query, "continuation-token", slice_of(position->token));
    append_parameter(&query, "list-type", slice_of("2"));
    append_parameter(&query, "prefix", slice_of(prefix));
    if (*position->key)
        append_parameter(&query, "start-after", slice_of(position->key));
    struct s3_request request = {
        .method = "GET", .query = query.data, .sink = {take_page, page}, .stop = stop};
    return s3_perform(client_of(store), &request, error);
}

static char *text_of(struct slice entry, const char *name)
{
    struct slice text = xml_find(entry, name);
    return text.data ? alloc_copy(text.data, text.size) : alloc_string("");
}

static int visit_entry(const struct store *store, const struct listing *listing, const char *key,
                       struct slice entry, struct error *error)
{
    AUTO_FREE char *size = text_of(entry, "Size"), *modified = text_of(entry, "LastModified");
    size_t prefix_size = strlen(s3_client_prefix(client_of(store)));
    int64_t modified_ms;
    if (strlen(key) <= prefix_size || !timestamp_parse(modified, &modified_ms))
        return error_set(error, EIO, "the blob store's listing cannot be read");
    const struct listed_object object = {key + prefix_size, strtoll(size, NULL, 10),
                                         is_expired(store, clock_wall_ms() - modified_ms)};
    return listing->visit(listing->context, &object, error);
}

static void position_release(struct position *position)
{
    free(position->key);
    free(position->token);
}

/*
 * libcurl 8.14 signs "%2B" as a space, and a token is often base64. So the next page is asked for by the last
 * key that has no such character, as none of ours has. Only a page without such a key needs the token.
 */
static int visit_page(const struct store *store, const struct listing *listing, struct slice page,
                      struct position *next, struct error *error)
{
    for (struct slice rest = page, entry; (entry = xml_next(&rest, "Contents")).data;) {
        AUTO_FREE char *key = text_of(entry, "Key");
        if (key[strspn(key, ALPHANUMERIC "._-/")] != '\0')
            continue;
        if (visit_entry(store, listing, key, entry, error) < 0)
            return -error->number;
        free(next->key);
        next->key = TAKE_PTR(key);
    }
    next->token = next->key ? alloc_string("") : text_of(page, "NextContinuationToken");
    next->key = next->key ?: alloc_string("");
    return 0;
}

static int list(struct store *store, const struct listing *listing, const atomic_bool *stop,
                struct error *error)
{
    CLEANUP(position_release) struct position position = {alloc_string(""), alloc_string("")};
    for (;;) {
        AUTO_BUFFER struct buffer page = {0};
        CLEANUP(position_release) struct position next = {0};
        if (read_page(store, listing->folder, &position, &page, stop, error) < 0 ||
            visit_page(store, listing, buffer_slice(&page), &next, error) < 0)
            return -error->number;
        if (!slice_is(xml_find(buffer_slice(&page), "IsTruncated"), "true"))
            return 0;
        if (*next.key ? strcmp(next.key, position.key) == 0
                      : !*next.token || strcmp(next.token, position.token) == 0)
            return error_set(error, EIO, "the blob store's listing does not get past a page");
        position_release(&position);
        position = TAKE_AND_LEAVE(next, (struct position){0});
    }
}

static int remove_object(struct store *store, const char *key, const atomic_bool *stop, struct error *error)
{
    struct s3_request request = {.method = "DELETE", .key = key, .stop = stop};
    int status = s3_perform(client_of(store), &request, error);
    return status == -ENOENT ? 0 : status;
}

/* S3 cannot delete on condition of age, so this asks just before. A put between the two requests is lost. */
static int remove_expired(struct store *store, const char *key, const atomic_bool *stop, struct error *error)
{
    struct s3_request request = {.method = "HEAD", .key = key, .stop = stop};
    int status = s3_perform(client_of(store), &request, error);
    if (status < 0)
        return status == -ENOENT ? 0 : status;
    return is_expired(store, request.object.age_ms) ? remove_object(store, key, stop, error) : 0;
}

static void close_store(struct store *store)
{
    s3_client_close(client_of(store));
    free(store);
}

int s3_store_open(const struct settings *settings, struct store **store, struct error *error)
{
    static const struct store_driver driver = {put,        get, NULL, list, remove_object, remove_expired,
                                               close_store};
    struct s3_client *client;
    if (s3_client_open(settings, &client, error) < 0)
        return -error->number;
    struct s3_store *made = NEW(struct s3_store);
    *made = (struct s3_store){{&driver, settings->blob_ttl_ms}, client};
    *store = &made->store;
    return 0;
}
