#include "worker/blobs/s3_store.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "worker/blobs/s3_client.h"
#include "worker/blobs/s3_xml.h"

#include <curl/curl.h>

enum {
    CLOCK_STEP_MS = 1000, /* S3 tells time in seconds, and nothing may expire early */
    MAX_PAGE_BYTES = 4 << 20,
};

struct s3_store {
    struct store store;
    struct s3_client *client;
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

/* `token` is empty for the first page. */
static int read_page(struct store *store, const char *folder, struct slice token, struct buffer *page,
                     const atomic_bool *stop, struct error *error)
{
    AUTO_FREE char *prefix = alloc_printf("%s%s", s3_client_prefix(client_of(store)), folder);
    AUTO_BUFFER struct buffer query = {0};
    if (token.size > 0)
        append_parameter(&query, "continuation-token", token);
    append_parameter(&query, "list-type", slice_of("2"));
    append_parameter(&query, "prefix", slice_of(prefix));
    struct s3_request request = {
        .method = "GET", .query = query.data, .sink = {take_page, page}, .stop = stop};
    return s3_perform(client_of(store), &request, error);
}

static char *text_of(struct slice entry, const char *name)
{
    struct slice text = xml_find(entry, name);
    return text.data ? alloc_copy(text.data, text.size) : alloc_string("");
}

static int visit_entry(const struct store *store, const struct listing *listing, struct slice entry,
                       struct error *error)
{
    AUTO_FREE char *key = text_of(entry, "Key"), *size = text_of(entry, "Size");
    AUTO_FREE char *modified = text_of(entry, "LastModified");
    size_t prefix_size = strlen(s3_client_prefix(client_of(store)));
    int64_t modified_ms;
    if (strlen(key) <= prefix_size || !timestamp_parse(modified, &modified_ms))
        return error_set(error, EIO, "the blob store's listing cannot be read");
    const struct listed_object object = {key + prefix_size, strtoll(size, NULL, 10),
                                         is_expired(store, clock_wall_ms() - modified_ms)};
    return listing->visit(listing->context, &object, error);
}

static int list(struct store *store, const struct listing *listing, const atomic_bool *stop,
                struct error *error)
{
    AUTO_FREE char *token = alloc_string("");
    for (;;) {
        AUTO_BUFFER struct buffer page = {0};
        if (read_page(store, listing->folder, slice_of(token), &page, stop, error) < 0)
            return -error->number;
        for (struct slice rest = buffer_slice(&page), entry; (entry = xml_next(&rest, "Contents")).data;)
            if (visit_entry(store, listing, entry, error) < 0)
                return -error->number;
        free(token);
        token = text_of(buffer_slice(&page), "NextContinuationToken");
        if (!*token || !slice_is(xml_find(buffer_slice(&page), "IsTruncated"), "true"))
            return 0;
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
