#include "worker/runtime/engine/api/api.h"

#include "common/alloc/alloc.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/param.h>

enum {
    CONNECT_TIMEOUT_MS = 30000,
    OLDEST_MINOR = 41, /* Docker 20.10 and Podman 4 */
    NEWEST_MINOR = 47, /* new enough for engines that have dropped the old ones */
    DEFAULT_TIMEOUT_MS = 60000,
    MAX_BODY_BYTES = 16 << 20, /* a list of some thousand containers */
};

static const struct {
    CURLoption option;
    const char *name;
} tls_files[] = {{CURLOPT_CAINFO, "ca.pem"}, {CURLOPT_SSLCERT, "cert.pem"}, {CURLOPT_SSLKEY, "key.pem"}};

static const char *after(const char *prefix, const char *text)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool is_host_and_port(const char *text)
{
    const char *colon = strrchr(text, ':');
    return colon && colon != text && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")] &&
           !strpbrk(text, "/@?# ");
}

int engine_url_parse(const char *url, const char *tls_dir, struct engine_url *address, struct error *error)
{
    const char *path = after("unix://", url), *host = after("tcp://", url);
    if (!(path && *path) && !(host && is_host_and_port(host)))
        return error_set(error, EINVAL, "--engine: '%s' is neither unix://PATH nor tcp://HOST:PORT", url);
    if (path && tls_dir)
        return error_set(error, EINVAL, "--engine-tls-dir is for an --engine of the form tcp://HOST:PORT");
    for (size_t i = 0; tls_dir && i < LENGTH_OF(tls_files); i++) {
        AUTO_FREE char *file = alloc_printf("%s/%s", tls_dir, tls_files[i].name);
        if (access(file, R_OK) < 0)
            return error_errno(error, "--engine-tls-dir: cannot read %s", file);
    }
    *address = (struct engine_url){
        .url = alloc_string(url),
        .socket_path = path ? alloc_string(path) : NULL,
        .origin = alloc_printf("%s://%s", tls_dir ? "https" : "http", host ? host : "localhost"),
        .tls_dir = tls_dir ? alloc_string(tls_dir) : NULL,
    };
    return 0;
}

void engine_url_release(struct engine_url *address)
{
    free(address->url);
    free(address->socket_path);
    free(address->origin);
    free(address->tls_dir);
}

/* A child process that held an attached connection would keep its container alive. */
static int close_on_exec(UNUSED void *context, curl_socket_t fd, UNUSED curlsocktype purpose)
{
    return fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ? CURL_SOCKOPT_ERROR : CURL_SOCKOPT_OK;
}

CURL *engine_url_new_transfer(const struct engine_url *address, const char *path, char *reason)
{
    CURL *transfer = alloc_checked(curl_easy_init());
    AUTO_FREE char *url = alloc_printf("%s%s", address->origin, path);
    curl_easy_setopt(transfer, CURLOPT_URL, url);
    curl_easy_setopt(transfer, CURLOPT_UNIX_SOCKET_PATH, address->socket_path);
    curl_easy_setopt(transfer, CURLOPT_PROXY, "");
    curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(transfer, CURLOPT_TCP_KEEPALIVE, address->socket_path ? 0L : 1L);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_SOCKOPTFUNCTION, close_on_exec);
    curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, reason);
    if (address->tls_dir)
        curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
    for (size_t i = 0; address->tls_dir && i < LENGTH_OF(tls_files); i++) {
        AUTO_FREE char *file = alloc_printf("%s/%s", address->tls_dir, tls_files[i].name);
        curl_easy_setopt(transfer, tls_files[i].option, file);
    }
    return transfer;
}

struct api_call {
    struct api *api;
    struct api_call **slot;
    CURL *transfer;
    struct curl_slist *headers;
    struct buffer sent, received;
    bool is_ping;
    char reason[CURL_ERROR_SIZE];
    reply_fn *replied;
    void *context;
};

static void call_free(struct api_call *call)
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

static const char *header_of(const struct api_call *call, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(call->transfer, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                             : NULL;
}

static int learn_from_ping(struct api_call *call, struct error *error)
{
    int minor = api_negotiate(header_of(call, "Api-Version"), error);
    if (minor < 0)
        return error_wrap(error, "cannot use %s", call->api->address.url);
    call->api->minor_version = minor;
    call->api->is_podman = header_of(call, "Libpod-Api-Version") != NULL;
    return 0;
}

static int check_reply(struct api_call *call, CURLcode result, const struct api_reply *reply,
                       struct error *error)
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
    if (reply->status < HTTP_BAD_REQUEST)
        return call->is_ping ? learn_from_ping(call, error) : 0;

    const char *message = json_member_string(reply->json, "message");
    if (message)
        return error_set(error, EIO, "%s", message);
    return error_set(error, EIO, "the engine at %s answers with HTTP %ld: %.*s", url, reply->status,
                     (int)strcspn(reply->body.data, "\r\n"), reply->body.data);
}

static void on_done(void *owner, CURLcode result)
{
    struct api_call *call = owner;
    struct error error;
    struct api_reply reply = {.body = buffer_slice(&call->received)};
    AUTO_JSON json_t *json = json_text_parse(reply.body, &error);
    reply.json = json;
    if (result == CURLE_OK)
        curl_easy_getinfo(call->transfer, CURLINFO_RESPONSE_CODE, &reply.status);
    if (check_reply(call, result, &reply, &error) < 0)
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

static void add_header(struct api_call *call, const char *header)
{
    call->headers = alloc_checked(curl_slist_append(call->headers, header));
}

static void add_body(struct api_call *call, const struct call_spec *spec)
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

void api_call(struct api *api, struct api_call **slot, const struct call_spec *spec, reply_fn *replied,
              void *context, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    AUTO_FREE char *path = NULL;
    alloc_require(vasprintf(&path, path_format, arguments) >= 0);
    va_end(arguments);
    spec = spec ?: &(const struct call_spec){.method = "GET"};
    AUTO_FREE char *full_path = spec->prefix ? alloc_printf("%s%s", spec->prefix, path)
                                             : alloc_printf("/v1.%d%s", api->minor_version, path);

    struct api_call *call = *slot = NEW(struct api_call);
    *call = (struct api_call){.api = api, .slot = slot, .replied = replied, .context = context};
    CURL *transfer = call->transfer = engine_url_new_transfer(&api->address, full_path, call->reason);
    if (spec->method[0] == 'P') /* POST and PUT */
        add_body(call, spec);
    if (spec->header)
        add_header(call, spec->header);
    if (strcmp(spec->method, "HEAD") == 0)
        curl_easy_setopt(transfer, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(transfer, CURLOPT_CUSTOMREQUEST, spec->method);
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(transfer, CURLOPT_TIMEOUT_MS, (long)(spec->timeout_ms ?: DEFAULT_TIMEOUT_MS));
    /* A stopping engine still answers on old connections, which would hide that it is stopping. */
    curl_easy_setopt(transfer, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, &call->received);
    curl_easy_setopt(transfer, CURLOPT_PRIVATE, call);
    transfers_add(api->transfers, transfer);
}

void api_cancel(struct api_call **slot)
{
    if (*slot)
        call_free(TAKE_PTR(*slot));
}

void api_ping(struct api *api, struct api_call **slot, int64_t timeout_ms, reply_fn *replied, void *context)
{
    const struct call_spec spec = {.method = "GET", .timeout_ms = timeout_ms, .prefix = ""};
    api_call(api, slot, &spec, replied, context, "/_ping");
    (*slot)->is_ping = true;
}
