#include "worker/runtime/engine/api/api.h"

#include "common/alloc/alloc.h"

#include <stdarg.h>
#include <sys/param.h>

enum {
    OLDEST_MINOR = 41, /* Docker 20.10 and Podman 4 */
    NEWEST_MINOR = 47, /* new enough for engines that have dropped the old ones */
    USUAL_TIMEOUT_MS = 60000,
    MAX_BODY_BYTES = 16 << 20, /* a list of some thousand containers */
    HTTP_FIRST_FAILURE = 400,
};

struct call {
    struct api *api;
    struct call **slot;
    CURL *transfer;
    struct curl_slist *headers;
    struct buffer sent, received;
    bool is_ping;
    char reason[CURL_ERROR_SIZE];
    reply_fn *replied;
    void *context;
};

static void call_free(struct call *call)
{
    transfers_remove(call->api->transfers, call->transfer);
    curl_slist_free_all(call->headers);
    buffer_release(&call->sent);
    buffer_release(&call->received);
    free(call);
}

static size_t on_data(const char *data, UNUSED size_t one, size_t size, void *context)
{
    struct buffer *received = context;
    if (received->size > MAX_BODY_BYTES)
        buffer_drop_front(received, MAX_BODY_BYTES / 2);
    buffer_append(received, data, size);
    return received->failed ? 0 : size;
}

int api_negotiate(const char *offered, struct error *error)
{
    if (!offered || strncmp(offered, "1.", 2) != 0)
        return error_set(error, EPROTO, "it does not speak the Engine API");
    long minor = strtol(offered + 2, NULL, 10);
    if (minor < OLDEST_MINOR)
        return error_set(error, EPROTO, "its API version is %s, and 1.%d is the oldest that works", offered,
                         OLDEST_MINOR);
    return (int)MIN(minor, NEWEST_MINOR);
}

static const char *header_of(const struct call *call, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(call->transfer, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                             : NULL;
}

static int learn_from_ping(struct call *call, struct error *error)
{
    int minor = api_negotiate(header_of(call, "Api-Version"), error);
    if (minor < 0)
        return error_wrap(error, "cannot use %s", call->api->address.url);
    call->api->minor_version = minor;
    call->api->is_podman = header_of(call, "Libpod-Api-Version") != NULL;
    return 0;
}

static int judge(struct call *call, CURLcode result, const struct reply *reply, struct error *error)
{
    const char *url = call->api->address.url;
    long number = 0;
    curl_easy_getinfo(call->transfer, CURLINFO_OS_ERRNO, &number);
    if (result == CURLE_OPERATION_TIMEDOUT)
        return error_set(error, ETIMEDOUT, "the engine at %s does not answer in time", url);
    if (result == CURLE_COULDNT_CONNECT && number)
        return error_set(error, (int)number, "cannot reach the engine at %s: %s", url, strerror((int)number));
    if (result != CURLE_OK)
        return error_set(error, ECONNRESET, "cannot reach the engine at %s: %s", url,
                         *call->reason ? call->reason : curl_easy_strerror(result));
    if (reply->status < HTTP_FIRST_FAILURE)
        return call->is_ping ? learn_from_ping(call, error) : 0;

    const char *message = json_string_value(json_member(reply->json, "message"));
    if (message)
        return error_set(error, EIO, "%s", message);
    return error_set(error, EIO, "the engine at %s answers with HTTP %ld: %.*s", url, reply->status,
                     (int)strcspn(reply->body.data, "\r\n"), reply->body.data);
}

static void on_done(void *owner, CURLcode result)
{
    struct call *call = owner;
    struct error error;
    struct reply reply = {.body = buffer_slice(&call->received)};
    AUTO_JSON json_t *json = json_text_parse(reply.body, &error);
    reply.json = json;
    if (result == CURLE_OK)
        curl_easy_getinfo(call->transfer, CURLINFO_RESPONSE_CODE, &reply.status);
    if (judge(call, result, &reply, &error) < 0)
        reply.failure = &error;
    *call->slot = NULL;
    call->replied(call->context, &reply);
    call_free(call);
}

void api_open(struct api *api, struct event_base *base)
{
    alloc_require(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    api->transfers = transfers_new(base, on_done);
}

void api_close(struct api *api)
{
    transfers_destroy(api->transfers);
    engine_url_release(&api->address);
    curl_global_cleanup();
}

static void add_header(struct call *call, const char *header)
{
    call->headers = alloc_checked(curl_slist_append(call->headers, header));
}

static void add_body(struct call *call, const struct call_spec *spec)
{
    if (spec->json)
        json_text_append(&call->sent, spec->json);
    if (spec->tar.data)
        buffer_append(&call->sent, spec->tar.data, spec->tar.size);
    alloc_require(!call->sent.failed);
    add_header(call, spec->tar.data ? "Content-Type: application/x-tar" : "Content-Type: application/json");
    add_header(call, "Expect:");
    curl_easy_setopt(call->transfer, CURLOPT_POSTFIELDSIZE, (long)call->sent.size);
    curl_easy_setopt(call->transfer, CURLOPT_POSTFIELDS, buffer_slice(&call->sent).data);
}

void api_call(struct api *api, struct call **slot, const struct call_spec *spec, reply_fn *replied,
              void *context, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    AUTO_FREE char *path = NULL;
    alloc_require(vasprintf(&path, path_format, arguments) >= 0);
    va_end(arguments);
    AUTO_FREE char *versioned = alloc_printf("/v1.%d%s", api->minor_version, path);

    struct call *call = *slot = NEW(struct call);
    *call = (struct call){.api = api, .slot = slot, .replied = replied, .context = context};
    CURL *transfer = call->transfer =
        engine_url_new_transfer(&api->address, spec->is_unversioned ? path : versioned, call->reason);
    if (spec->method[0] == 'P') /* POST and PUT */
        add_body(call, spec);
    if (spec->header)
        add_header(call, spec->header);
    if (strcmp(spec->method, "HEAD") == 0)
        curl_easy_setopt(transfer, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(transfer, CURLOPT_CUSTOMREQUEST, spec->method);
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(transfer, CURLOPT_TIMEOUT_MS, (long)(spec->timeout_ms ?: USUAL_TIMEOUT_MS));
    /* An engine that is shutting down still answers on the connections that it has. */
    curl_easy_setopt(transfer, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, &call->received);
    curl_easy_setopt(transfer, CURLOPT_PRIVATE, call);
    transfers_add(api->transfers, transfer);
}

void api_cancel(struct call **slot)
{
    if (*slot)
        call_free(TAKE_PTR(*slot));
}

void api_ping(struct api *api, struct call **slot, int64_t timeout_ms, reply_fn *replied, void *context)
{
    const struct call_spec spec = {.method = "GET", .timeout_ms = timeout_ms, .is_unversioned = true};
    api_call(api, slot, &spec, replied, context, "/_ping");
    (*slot)->is_ping = true;
}

char *api_escape(const char *text)
{
    char *escaped = alloc_checked(curl_easy_escape(NULL, text, 0));
    char *copy = alloc_string(escaped);
    curl_free(escaped);
    return copy;
}
