/* The first half of this file sends one signed request, and the second builds the store on that. */
#include "worker/services/blobs/store/s3_store.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/name.h"
#include "common/http/url.h"
#include "worker/services/blobs/store/http_transfer.h"
#include "worker/services/blobs/store/s3_credentials.h"
#include "worker/services/blobs/store/s3_xml.h"

#include <inttypes.h>
#include <libxml/parser.h>
#include <poll.h>
#include <sys/param.h>

enum {
    IDLE_HANDLES = 16,
    TRIES = 3,
    FIRST_PAUSE_MS = 200,
    STALL_SECONDS = 30,
    MAX_ERROR_BYTES = 8192,
    CLOCK_STEP_MS = 1000, /* S3 tells time in seconds, and nothing may expire early */
    MAX_PAGE_BYTES = 4 << 20,
};

/* What the headers say of an object. */
struct s3_object {
    int64_t size;
    int64_t age_ms; /* by the server's clock, in whole seconds */
};

struct s3_request {
    const char *method;
    const char *key;   /* beneath the prefix; NULL for the bucket itself */
    const char *query; /* or NULL. It is signed as it is: sort it by name, and escape it */
    const struct blob_content *content;
    const struct byte_range *range; /* not empty */
    struct byte_sink sink;          /* for the body of a success; `object` is set by then */
    struct s3_object object;
    const atomic_bool *stop;
};

struct s3_store {
    struct blob_store store;
    struct s3_address address;
    struct s3_credentials *credentials;
    _Atomic(CURL *) idle[IDLE_HANDLES]; /* each keeps its connection */
};

struct s3_attempt {
    struct s3_request *request;
    struct http_transfer transfer;
    int64_t sent;
    bool has_delivered;
    struct buffer error_body;
};

static CURL *take_handle(struct s3_store *s3)
{
    CURL *handle = NULL;
    for (size_t i = 0; i < IDLE_HANDLES && !handle; i++)
        handle = atomic_exchange(&s3->idle[i], NULL);
    return handle ?: alloc_checked(curl_easy_init());
}

static void give_back_handle(struct s3_store *s3, CURL *handle)
{
    curl_easy_reset(handle);
    for (size_t i = 0; i < IDLE_HANDLES && handle; i++)
        handle = atomic_exchange(&s3->idle[i], handle);
    curl_easy_cleanup(handle);
}

static size_t on_send(char *room, size_t size, size_t count, void *context)
{
    struct s3_attempt *attempt = context;
    const struct blob_content *content = attempt->request->content;
    ssize_t got = MIN((int64_t)(size * count), content->size - attempt->sent);
    if (content->bytes.data)
        memcpy(room, content->bytes.data + attempt->sent, (size_t)got);
    else if (got > 0)
        got = TEMP_FAILURE_RETRY(pread(content->fd, room, (size_t)got, attempt->sent));
    attempt->sent += got;
    return got < 0 ? CURL_READFUNC_ABORT : (size_t)got;
}

/* libcurl starts again where a connection that it kept turns out to be closed. */
static int on_rewind(void *context, curl_off_t offset, UNUSED int origin)
{
    ((struct s3_attempt *)context)->sent = offset;
    return CURL_SEEKFUNC_OK;
}

static struct s3_object object_of(CURL *transfer)
{
    const char *range = transfer_header(transfer, "Content-Range");
    const char *total = range ? strrchr(range, '/') : NULL;
    const char *size = total ? total + 1 : transfer_header(transfer, "Content-Length");
    struct s3_object object = {.size = size ? MAX(strtoll(size, NULL, 10), 0) : 0};

    const char *modified = transfer_header(transfer, "Last-Modified");
    time_t then = modified ? curl_getdate(modified, NULL) : -1;
    const char *date = transfer_header(transfer, "Date");
    time_t now = date ? curl_getdate(date, NULL) : clock_wall_ms() / 1000;
    if (then >= 0 && now >= 0)
        object.age_ms = (now - then) * 1000;
    return object;
}

static int take_body(void *context, struct slice bytes, struct error *error)
{
    struct s3_attempt *attempt = context;
    struct s3_request *request = attempt->request;
    long status = transfer_status(attempt->transfer.handle);
    if (status >= HTTP_FIRST_REDIRECT || !request->sink.take) {
        buffer_append(&attempt->error_body, bytes.data,
                      MIN(bytes.size, MAX_ERROR_BYTES - attempt->error_body.size));
        return 0;
    }
    if (!TAKE_AND_LEAVE(attempt->has_delivered, true))
        request->object = object_of(attempt->transfer.handle);
    if (request->range && status != HTTP_PARTIAL_CONTENT &&
        (request->range->offset > 0 || request->object.size > request->range->length))
        return error_set(error, EIO, "the blob store does not serve ranges");
    return request->sink.take(request->sink.context, bytes, error);
}

/* libcurl 7.88 neither hashes an upload nor sends the header that S3 wants the hash in. */
static void sign(const char *region, const struct s3_keys *keys, const struct s3_request *request,
                 CURL *handle, struct curl_slist **headers)
{
    char of_nothing[SHA256_TEXT_SIZE];
    sha256_text(slice_of(""), of_nothing);
    transfer_list_add(headers, alloc_printf("x-amz-content-sha256: %s",
                                            request->content ? request->content->sha256 : of_nothing));
    if (keys->session_token)
        transfer_list_add(headers, alloc_printf("x-amz-security-token: %s", keys->session_token));
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, *headers);
    if (keys->access_key) {
        AUTO_FREE char *scope = alloc_printf("aws:amz:%s:s3", region);
        curl_easy_setopt(handle, CURLOPT_AWS_SIGV4, scope);
        curl_easy_setopt(handle, CURLOPT_USERNAME, keys->access_key);
        curl_easy_setopt(handle, CURLOPT_PASSWORD, keys->secret_key);
    }
}

static void set_request(struct s3_attempt *attempt)
{
    const struct s3_request *request = attempt->request;
    CURL *handle = attempt->transfer.handle;
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(handle, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    if (request->range) {
        const struct byte_range *range = request->range;
        int64_t last = range->offset + MIN(range->length - 1, INT64_MAX - 1 - range->offset);
        AUTO_FREE char *text = alloc_printf("%" PRId64 "-%" PRId64, range->offset, last);
        curl_easy_setopt(handle, CURLOPT_RANGE, text);
    }
    if (request->content) {
        curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->content->size);
        curl_easy_setopt(handle, CURLOPT_READFUNCTION, on_send);
        curl_easy_setopt(handle, CURLOPT_READDATA, attempt);
        curl_easy_setopt(handle, CURLOPT_SEEKFUNCTION, on_rewind);
        curl_easy_setopt(handle, CURLOPT_SEEKDATA, attempt);
    }
}

/* Amazon answers an expired token with 400, and the answer to a HEAD has no body to say so. */
static bool may_be_refusal_of_keys(long status)
{
    return status == HTTP_BAD_REQUEST || status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN;
}

/* Only the error's code is quoted, since the rest of its body may repeat the access key and the signature. */
static int check_response(const struct s3_attempt *attempt, struct error *error)
{
    long status = transfer_status(attempt->transfer.handle);
    if (status < HTTP_FIRST_REDIRECT)
        return 0;
    AUTO_JSON json_t *body = s3_xml_read(buffer_slice(&attempt->error_body));
    const char *code = json_member_string(body, "Code") ?: "no code";
    if (status == HTTP_NOT_FOUND && strcmp(code, "NoSuchBucket") != 0 && attempt->request->key &&
        !attempt->request->content)
        return store_not_found(error);
    if (status == HTTP_BAD_RANGE)
        return error_set(error, ERANGE, "the range is past the end");
    if (status == HTTP_NO_STORAGE || strstr(code, "QuotaExceeded"))
        return error_set(error, ENOSPC, "the blob store is full: HTTP %ld (%s)", status, code);
    /* Amazon answers a request that came too slowly with 400, and other servers with 408. */
    bool is_transient = status >= HTTP_SERVER_ERROR || status == HTTP_TOO_MANY_REQUESTS ||
                        status == HTTP_REQUEST_TIMEOUT || strcmp(code, "RequestTimeout") == 0;
    int number = may_be_refusal_of_keys(status) ? EACCES : EIO;
    return error_set(error, is_transient ? EAGAIN : number, "the blob store answers with HTTP %ld (%s)",
                     status, code);
}

/* -EAGAIN if another try may help, and -EACCES if other keys may. */
static int try_once(struct s3_store *s3, const struct s3_keys *keys, struct s3_request *request,
                    const char *url, struct error *error)
{
    struct s3_attempt attempt = {.request = request};
    struct http_transfer *transfer = &attempt.transfer;
    *transfer = (struct http_transfer){
        .handle = take_handle(s3), .stop = request->stop, .sink = {take_body, &attempt}};
    CLEANUP(curl_slist_free_all_at) struct curl_slist *headers = NULL;
    sign(s3->address.region, keys, request, transfer->handle, &headers);
    set_request(&attempt);
    int status = http_transfer_perform(transfer, url, error);
    /* A server that refuses an upload may hang up before all of it is sent. */
    if (status == 0 || may_be_refusal_of_keys(transfer_status(transfer->handle))) {
        request->object = object_of(transfer->handle);
        status = check_response(&attempt, error);
    } else if (!transfer->sink_failed) {
        bool is_final =
            attempt.has_delivered || *request->stop || transfer->result == CURLE_OPERATION_TIMEDOUT;
        error->number = is_final ? EIO : EAGAIN;
        status = error_wrap(error, "cannot reach the blob store");
    }
    give_back_handle(s3, transfer->handle);
    buffer_release(&attempt.error_body);
    return status;
}

/* Returns -ENOENT for no such key, -ERANGE for a range past the end, and -ENOSPC for a full store. */
static int s3_perform(struct s3_store *s3, struct s3_request *request, struct error *error)
{
    const struct s3_address *address = &s3->address;
    AUTO_FREE char *url = request->key
                              ? alloc_printf("%s/%s%s", address->bucket_url, address->prefix, request->key)
                              : alloc_printf("%s/?%s", address->bucket_url, request->query);
    AUTO_S3_KEYS struct s3_keys refused = {0};
    for (int tries = 1;; tries++) {
        AUTO_S3_KEYS struct s3_keys keys = {0};
        if (s3_credentials_get(s3->credentials, refused.access_key ? &refused : NULL, request->stop, &keys,
                               error) < 0)
            return -error->number;
        int status = try_once(s3, &keys, request, url, error);
        bool needs_keys = status == -EACCES && s3_credentials_may_change(s3->credentials);
        if ((status != -EAGAIN && !needs_keys) || tries == TRIES || *request->stop)
            return status;
        s3_keys_release(&refused);
        if (needs_keys)
            refused = s3_keys_copy(&keys);
        poll(NULL, 0, FIRST_PAUSE_MS << (tries - 1));
    }
}

/* A listing goes on after a key, or else at the server's token. Both are empty for the first page. */
struct s3_position {
    const char *key, *token;
};

struct s3_read {
    const struct blob_store *store;
    struct s3_request request;
    struct byte_sink sink;
};

static struct s3_store *s3_of(const struct blob_store *store)
{
    return (struct s3_store *)store;
}

static bool is_expired(const struct blob_store *store, int64_t age_ms)
{
    return age_ms - CLOCK_STEP_MS >= store->ttl_ms;
}

static int put(struct blob_store *store, const char *key, const struct blob_content *content,
               const atomic_bool *stop, struct error *error)
{
    struct s3_request request = {.method = "PUT", .key = key, .content = content, .stop = stop};
    return s3_perform(s3_of(store), &request, error);
}

static int take_if_unexpired(void *context, struct slice bytes, struct error *error)
{
    const struct s3_read *reading = context;
    if (is_expired(reading->store, reading->request.object.age_ms))
        return store_not_found(error);
    return reading->sink.take(reading->sink.context, bytes, error);
}

static int64_t get(struct blob_store *store, const char *key, struct byte_range range, struct byte_sink sink,
                   const atomic_bool *stop, struct error *error)
{
    struct s3_read reading = {store, {.method = "GET", .key = key, .stop = stop}, sink};
    struct s3_request *request = &reading.request;
    request->range = range.offset > 0 || range.length != WHOLE ? &range : NULL;
    request->sink = (struct byte_sink){take_if_unexpired, &reading};
    int status = range.length > 0 ? s3_perform(s3_of(store), request, error) : -ERANGE;

    /* S3 has no empty ranges. */
    if (status == -ERANGE) {
        *request = (struct s3_request){.method = "HEAD", .key = key, .stop = stop};
        status = s3_perform(s3_of(store), request, error);
    }
    if (status < 0)
        return status;
    return is_expired(store, request->object.age_ms) ? store_not_found(error) : request->object.size;
}

static void append_parameter(struct buffer *query, const char *name, const char *value)
{
    AUTO_FREE char *escaped = url_escape(value);
    if (*value)
        buffer_printf(query, "%s%s=%s", query->size > 0 ? "&" : "", name, escaped);
    alloc_require(!query->failed);
}

static int take_page(void *context, struct slice bytes, struct error *error)
{
    struct buffer *page = context;
    if (page->size > MAX_PAGE_BYTES)
        return error_set(error, EIO, "the blob store's listing has no end");
    return buffer_sink(page).take(page, bytes, error);
}

/* Returns NULL on failure. */
static json_t *read_page(struct blob_store *store, const char *folder, struct s3_position position,
                         const atomic_bool *stop, struct error *error)
{
    AUTO_FREE char *prefix = alloc_printf("%s%s", s3_of(store)->address.prefix, folder);
    AUTO_BUFFER struct buffer query = {0}, page = {0};
    append_parameter(&query, "continuation-token", position.token);
    append_parameter(&query, "list-type", "2");
    append_parameter(&query, "prefix", prefix);
    append_parameter(&query, "start-after", position.key);
    struct s3_request request = {
        .method = "GET", .query = query.data, .sink = {take_page, &page}, .stop = stop};
    return s3_perform(s3_of(store), &request, error) < 0 ? NULL : s3_xml_read(buffer_slice(&page));
}

static const char *text_of(const json_t *element, const char *name)
{
    return json_member_string(element, name) ?: "";
}

/*
 * libcurl 8.14 signs "%2B" as a space, and a token is often base64. So the next page is asked for by the last
 * key that has no such character, as none of ours has. Only a page without such a key needs the token.
 */
static int report_page(const struct blob_store *store, const struct store_listing *listing,
                       const json_t *page, struct s3_position *next, struct error *error)
{
    size_t prefix_size = strlen(s3_of(store)->address.prefix), i;
    *next = (struct s3_position){"", text_of(page, "NextContinuationToken")};
    const json_t *entry;
    json_array_foreach (json_member(page, "Contents"), i, entry) {
        const char *key = text_of(entry, "Key");
        if (key[strspn(key, ALPHANUMERIC "._-/")] != '\0')
            continue;
        int64_t modified_ms;
        if (strlen(key) <= prefix_size || !timestamp_parse(text_of(entry, "LastModified"), &modified_ms))
            return error_set(error, EIO, "the blob store's listing cannot be read");
        const struct listed_object object = {key + prefix_size, strtoll(text_of(entry, "Size"), NULL, 10),
                                             is_expired(store, clock_wall_ms() - modified_ms)};
        if (listing->on_object(listing->context, &object, error) < 0)
            return -error->number;
        *next = (struct s3_position){key, ""};
    }
    return 0;
}

static int list(struct blob_store *store, const struct store_listing *listing, const atomic_bool *stop,
                struct error *error)
{
    AUTO_JSON json_t *page = NULL;
    for (struct s3_position position = {"", ""}, next;; position = next) {
        UNUSED AUTO_JSON json_t *previous = page; /* `position` borrows from it */
        page = read_page(store, listing->folder, position, stop, error);
        if (!page || report_page(store, listing, page, &next, error) < 0)
            return -error->number;
        if (strcmp(text_of(page, "IsTruncated"), "true") != 0)
            return 0;
        if (*next.key ? strcmp(next.key, position.key) == 0
                      : !*next.token || strcmp(next.token, position.token) == 0)
            return error_set(error, EIO, "the blob store's listing does not get past a page");
    }
}

static int remove_object(struct blob_store *store, const char *key, const atomic_bool *stop,
                         struct error *error)
{
    struct s3_request request = {.method = "DELETE", .key = key, .stop = stop};
    int status = s3_perform(s3_of(store), &request, error);
    return status == -ENOENT ? 0 : status;
}

/* S3 cannot delete on condition of age, so this asks just before. A put between the two requests is lost. */
static int remove_expired(struct blob_store *store, const char *key, const atomic_bool *stop,
                          struct error *error)
{
    struct s3_request request = {.method = "HEAD", .key = key, .stop = stop};
    int status = s3_perform(s3_of(store), &request, error);
    if (status < 0)
        return status == -ENOENT ? 0 : status;
    return is_expired(store, request.object.age_ms) ? remove_object(store, key, stop, error) : 0;
}

static void close_store(struct blob_store *store)
{
    struct s3_store *s3 = s3_of(store);
    for (size_t i = 0; i < IDLE_HANDLES; i++)
        curl_easy_cleanup(s3->idle[i]);
    s3_credentials_close(s3->credentials);
    s3_address_release(&s3->address);
    free(s3);
}

int s3_store_open(const struct settings *settings, struct blob_store **store, struct error *error)
{
    static const struct blob_store_driver driver = {
        put, get, NULL, list, remove_object, remove_expired, close_store};
    struct s3_address address;
    if (s3_address_parse(settings, &address, error) < 0)
        return -error->number;
    struct s3_credentials *credentials;
    if (s3_credentials_open(settings, &credentials, error) < 0) {
        s3_address_release(&address);
        return -error->number;
    }
    xmlInitParser();
    struct s3_store *made = NEW(struct s3_store);
    *made =
        (struct s3_store){{&driver, settings->blob_ttl_ms}, .address = address, .credentials = credentials};
    *store = &made->store;
    return 0;
}
