#include "worker/services/blobs/s3_client.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "worker/services/blobs/s3_xml.h"
#include "worker/services/blobs/store.h"
#include "worker/services/blobs/transfer.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>

enum {
    IDLE_HANDLES = 16,
    TRIES = 3,
    FIRST_PAUSE_MS = 200,
    STALL_SECONDS = 30,
    MAX_COMPLAINT_BYTES = 8192,
};

struct s3_client {
    struct s3_address address;
    char *signing;
    _Atomic(CURL *) idle[IDLE_HANDLES]; /* each keeps its connection */
};

struct exchange {
    struct s3_request *request;
    struct transfer transfer;
    int64_t sent;
    bool has_delivered;
    struct buffer complaint; /* the body of a failure */
};

int s3_client_open(const struct settings *settings, struct s3_client **client, struct error *error)
{
    struct s3_address address;
    if (s3_address_parse(settings, &address, error) < 0)
        return -error->number;
    *client = NEW(struct s3_client);
    (*client)->address = address;
    (*client)->signing = alloc_printf("aws:amz:%s:s3", address.region);
    return 0;
}

void s3_client_close(struct s3_client *client)
{
    for (size_t i = 0; i < IDLE_HANDLES; i++)
        curl_easy_cleanup(client->idle[i]);
    s3_address_release(&client->address);
    free(client->signing);
    free(client);
}

const char *s3_client_prefix(const struct s3_client *client)
{
    return client->address.prefix;
}

static CURL *take_handle(struct s3_client *client)
{
    CURL *handle = NULL;
    for (size_t i = 0; i < IDLE_HANDLES && !handle; i++)
        handle = atomic_exchange(&client->idle[i], NULL);
    return handle ?: alloc_checked(curl_easy_init());
}

static void give_back_handle(struct s3_client *client, CURL *handle)
{
    curl_easy_reset(handle);
    for (size_t i = 0; i < IDLE_HANDLES && handle; i++)
        handle = atomic_exchange(&client->idle[i], handle);
    curl_easy_cleanup(handle);
}

static size_t on_send(char *room, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    const struct payload *payload = exchange->request->payload;
    ssize_t got = MIN((int64_t)(size * count), payload->size - exchange->sent);
    if (payload->bytes.data)
        memcpy(room, payload->bytes.data + exchange->sent, (size_t)got);
    else if (got > 0)
        got = TEMP_FAILURE_RETRY(pread(payload->fd, room, (size_t)got, exchange->sent));
    exchange->sent += got;
    return got < 0 ? CURL_READFUNC_ABORT : (size_t)got;
}

/* libcurl starts again where a connection that it kept turns out to be closed. */
static int on_rewind(void *context, curl_off_t offset, UNUSED int origin)
{
    ((struct exchange *)context)->sent = offset;
    return CURL_SEEKFUNC_OK;
}

static struct s3_object object_of(const struct transfer *transfer)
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
    struct exchange *exchange = context;
    struct s3_request *request = exchange->request;
    long status = transfer_status(&exchange->transfer);
    if (status >= STATUS_CODE_REDIRECT || !request->sink.take) {
        buffer_append(&exchange->complaint, bytes.data,
                      MIN(bytes.size, MAX_COMPLAINT_BYTES - exchange->complaint.size));
        return 0;
    }
    if (!TAKE_AND_LEAVE(exchange->has_delivered, true))
        request->object = object_of(&exchange->transfer);
    if (request->range && status != STATUS_CODE_PARTIAL &&
        (request->range->offset > 0 || request->object.size > request->range->length))
        return error_set(error, EIO, "the blob store does not serve ranges");
    return request->sink.take(request->sink.context, bytes, error);
}

/* libcurl 7.88 neither hashes an upload nor sends the header that S3 wants the hash in. */
static void sign(const struct s3_client *client, const struct s3_request *request, CURL *handle,
                 struct curl_slist **headers)
{
    const struct s3_address *address = &client->address;
    char of_nothing[SHA256_TEXT_SIZE];
    sha256_text(slice_of(""), of_nothing);
    transfer_list_add(headers, alloc_printf("x-amz-content-sha256: %s",
                                            request->payload ? request->payload->sha256 : of_nothing));
    if (address->session_token)
        transfer_list_add(headers, alloc_printf("x-amz-security-token: %s", address->session_token));
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, *headers);
    if (address->access_key) {
        curl_easy_setopt(handle, CURLOPT_AWS_SIGV4, client->signing);
        curl_easy_setopt(handle, CURLOPT_USERNAME, address->access_key);
        curl_easy_setopt(handle, CURLOPT_PASSWORD, address->secret_key);
    }
}

static void describe(struct exchange *exchange)
{
    const struct s3_request *request = exchange->request;
    CURL *handle = exchange->transfer.handle;
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(handle, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    if (request->range) {
        const struct range *range = request->range;
        int64_t last = range->offset + MIN(range->length - 1, INT64_MAX - 1 - range->offset);
        AUTO_FREE char *text = alloc_printf("%" PRId64 "-%" PRId64, range->offset, last);
        curl_easy_setopt(handle, CURLOPT_RANGE, text);
    }
    if (request->payload) {
        curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->payload->size);
        curl_easy_setopt(handle, CURLOPT_READFUNCTION, on_send);
        curl_easy_setopt(handle, CURLOPT_READDATA, exchange);
        curl_easy_setopt(handle, CURLOPT_SEEKFUNCTION, on_rewind);
        curl_easy_setopt(handle, CURLOPT_SEEKDATA, exchange);
    }
}

/* Only the code is quoted: the rest of a complaint may repeat the access key and the signature. */
static int judge(const struct exchange *exchange, struct error *error)
{
    long status = transfer_status(&exchange->transfer);
    if (status < STATUS_CODE_REDIRECT)
        return 0;
    struct slice found = xml_find(buffer_slice(&exchange->complaint), "Code");
    AUTO_FREE char *code = found.data ? alloc_copy(found.data, found.size) : alloc_string("no code");
    if (status == STATUS_CODE_NOT_FOUND && strcmp(code, "NoSuchBucket") != 0 && exchange->request->key &&
        !exchange->request->payload)
        return store_lacks(error);
    if (status == STATUS_CODE_BAD_RANGE)
        return error_set(error, ERANGE, "the range is past the end");
    if (status == STATUS_CODE_NO_STORAGE || strstr(code, "QuotaExceeded"))
        return error_set(error, ENOSPC, "the blob store is full: HTTP %ld (%s)", status, code);
    /* Amazon answers a request that came too slowly with 400, and other servers with 408. */
    bool may_pass = status >= STATUS_CODE_SERVER_ERROR || status == STATUS_CODE_TOO_MANY ||
                    status == STATUS_CODE_REQUEST_TIMEOUT || strcmp(code, "RequestTimeout") == 0;
    return error_set(error, may_pass ? EAGAIN : EIO, "the blob store answers with HTTP %ld (%s)", status,
                     code);
}

/* -EAGAIN if another try may help. */
static int try_once(struct s3_client *client, struct s3_request *request, const char *url,
                    struct error *error)
{
    struct exchange exchange = {.request = request};
    struct transfer *transfer = &exchange.transfer;
    *transfer = (struct transfer){
        .handle = take_handle(client), .stop = request->stop, .sink = {take_body, &exchange}};
    CLEANUP(curl_slist_free_all_at) struct curl_slist *headers = NULL;
    sign(client, request, transfer->handle, &headers);
    describe(&exchange);
    int status = transfer_perform(transfer, url, error);
    if (status == 0) {
        request->object = object_of(transfer);
        status = judge(&exchange, error);
    } else if (!transfer->sink_failed) {
        bool is_final =
            exchange.has_delivered || *request->stop || transfer->result == CURLE_OPERATION_TIMEDOUT;
        error->number = is_final ? EIO : EAGAIN;
        status = error_wrap(error, "cannot reach the blob store");
    }
    give_back_handle(client, transfer->handle);
    buffer_release(&exchange.complaint);
    return status;
}

int s3_perform(struct s3_client *client, struct s3_request *request, struct error *error)
{
    const struct s3_address *address = &client->address;
    AUTO_FREE char *url = request->key
                              ? alloc_printf("%s/%s%s", address->bucket_url, address->prefix, request->key)
                              : alloc_printf("%s/?%s", address->bucket_url, request->query);
    for (int tries = 1;; tries++) {
        int status = try_once(client, request, url, error);
        if (status != -EAGAIN || tries == TRIES)
            return status;
        poll(NULL, 0, FIRST_PAUSE_MS << (tries - 1));
    }
}
