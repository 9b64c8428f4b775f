/*
 * Each hop, the first URL and every redirect, is judged by itself. The index's own host is the operator's
 * choice, and gets the login. Any other host is under the rules for URLs. Either is looked up here, and
 * libcurl is given the addresses: its own lookups would escape the check, and block when they are cancelled.
 */
#include "worker/services/mirror/download.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/http/url.h"
#include "worker/services/mirror/certificates.h"
#include "worker/services/mirror/connection_pool.h"
#include "worker/services/network/fetch_rules.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/param.h>

enum {
    MAX_REDIRECTS = 10,
    CONNECT_TIMEOUT_MS = 20000,
    MAX_IGNORED_BYTES = 64 << 10, /* of an error or a redirect, which are read to keep the connection */
    TURN_BYTES = 128 << 10,       /* after these, the rest of the event loop has its turn */
    PINNED_NAME_DIGITS = 32,
};

struct index_pools {
    struct pool *own, *others; /* each is made at its first use */
};

struct downloader {
    struct event_base *base;
    const struct settings *settings;
    struct network *network;
    const struct index_list *indexes;
    struct rules fetch_rules;
    struct buffer usual_certificates;
    struct index_pools *pools; /* in the order of the indexes */
};

struct download {
    struct downloader *downloader;
    struct download_spec spec;
    struct trigger *proceed;
    int redirects;
    double started_ms;
    bool has_failed;
    struct mirror_failure failure;

    /* The present hop's. */
    char *url;
    struct destination destination;
    char host[DESTINATION_TEXT_SIZE];
    bool is_other_host;
    const struct gateway *gateway; /* NULL unless it goes that way */
    struct lookup *lookup;
    struct pool *pool;
    CURL *handle;
    struct curl_slist *headers, *proxy_headers, *route, *addresses;
    int64_t received, turn_bytes;
    bool has_head, is_paused;
};

static PRINTF_LIKE(3, 4) bool fail(struct download *download, enum http_status status, const char *format,
                                   ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(download->failure.reason, sizeof download->failure.reason, format, arguments);
    va_end(arguments);
    download->failure.status = status;
    download->has_failed = true;
    return false;
}

static void drop_hop(struct download *download)
{
    lookup_cancel(TAKE_PTR(download->lookup));
    CURL *handle = TAKE_PTR(download->handle);
    if (handle)
        pool_remove(download->pool, handle);
    struct curl_slist **lists[] = {&download->headers, &download->proxy_headers, &download->route,
                                   &download->addresses};
    for (size_t i = 0; i < LENGTH_OF(lists); i++)
        curl_slist_free_all(TAKE_PTR(*lists[i]));
    download->received = 0;
    download->is_paused = false;
}

static void end(struct download *download)
{
    drop_hop(download);
    trigger_cancel(download->proceed);
    download->spec.handler->on_end(download->spec.context, download->has_failed ? &download->failure : NULL);
}

static bool check_size(struct download *download, int64_t size)
{
    int64_t fetch_mib = download->downloader->settings->max_fetch_mib;
    if (download->is_other_host && size > fetch_mib << 20)
        return fail(download, HTTP_FORBIDDEN,
                    "the file at %s is larger than %" PRId64 " MiB (--max-fetch-mib)", download->host,
                    fetch_mib);
    if (size > download->spec.max_bytes)
        return fail(download, HTTP_FORBIDDEN, "the answer of %s is larger than %" PRId64 " MiB",
                    download->host, download->spec.max_bytes >> 20);
    return true;
}

static bool pass_head(struct download *download)
{
    if (TAKE_AND_LEAVE(download->has_head, true))
        return true;
    curl_off_t size = -1;
    const char *type = NULL;
    curl_easy_getinfo(download->handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
    curl_easy_getinfo(download->handle, CURLINFO_CONTENT_TYPE, &type);
    if (!check_size(download, size))
        return false;
    download->spec.handler->on_head(download->spec.context,
                                    &(struct download_head){download->url, type ? type : "", size});
    return true;
}

static size_t on_body(const char *data, UNUSED size_t one, size_t size, void *context)
{
    struct download *download = context;
    const struct download_spec *spec = &download->spec;
    if (!download->handle || download->has_failed)
        return 0;
    if (transfer_status(download->handle) != HTTP_OK)
        return (download->received += (int64_t)size) <= MAX_IGNORED_BYTES ? size : 0;
    if (!pass_head(download))
        return 0;
    if (download->turn_bytes >= TURN_BYTES || !spec->handler->has_room(spec->context)) {
        download->is_paused = true;
        download_resume(download);
        return CURL_WRITEFUNC_PAUSE;
    }
    download->turn_bytes += (int64_t)size;
    if (check_size(download, download->received += (int64_t)size) &&
        !spec->handler->on_bytes(spec->context, (struct slice){data, size}))
        fail(download, HTTP_BAD_GATEWAY, "the answer of %s is not a package's page", download->host);
    return download->has_failed ? 0 : size;
}

static void fail_for_status(struct download *download, long status)
{
    enum http_status ours = HTTP_BAD_GATEWAY;
    if (status == HTTP_NOT_FOUND || status == HTTP_GONE)
        ours = HTTP_NOT_FOUND;
    else if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
        ours = HTTP_FORBIDDEN; /* a 401 would have the tool ask for a login that it cannot use */
    else if (status == HTTP_TOO_MANY_REQUESTS || status >= HTTP_SERVER_ERROR)
        ours = HTTP_UNAVAILABLE; /* pip and npm then try again */
    fail(download, ours, "%s answered with HTTP %ld", download->host, status);
}

static bool follow_redirect(struct download *download)
{
    char *url = url_resolve(download->url, transfer_header(download->handle, "Location"));
    if (!url)
        return false;
    drop_hop(download);
    free(download->url);
    download->url = url;
    download->redirects++;
    trigger_after(download->proceed, 0);
    return true;
}

static void on_transferred(void *context, CURLcode result)
{
    struct download *download = context;
    long status = transfer_status(download->handle);
    if (status >= HTTP_FIRST_REDIRECT && status < HTTP_BAD_REQUEST && follow_redirect(download))
        return;
    if (status > HTTP_OK)
        fail_for_status(download, status);
    else if (result == CURLE_OK)
        pass_head(download);
    else if (!download->has_failed)
        fail(download, HTTP_UNAVAILABLE, "the download from %s%s failed: %s", download->host,
             download->gateway ? " through the worker's own proxy" : "", curl_easy_strerror(result));
    end(download);
}

static bool choose_pool(struct download *download)
{
    struct downloader *downloader = download->downloader;
    const struct index *index = download->spec.index;
    struct index_pools *pools = &downloader->pools[index - downloader->indexes->items];
    struct pool **pool = download->is_other_host ? &pools->others : &pools->own;
    struct error error;
    if (!*pool) {
        AUTO_BUFFER struct buffer certificates = {0};
        buffer_append_text(&certificates, buffer_slice(&index->certificates).data);
        if (download->is_other_host || certificates.size == 0)
            buffer_append_text(&certificates, buffer_slice(&downloader->usual_certificates).data);
        *pool = pool_new(downloader->base, buffer_slice(&certificates), on_transferred, &error);
    }
    download->pool = *pool;
    return *pool || fail(download, HTTP_UNAVAILABLE, "%s", error.message);
}

/* Transfers share libcurl's cache of addresses, so each host has a made-up name of its own there. */
static void pin_addresses(struct download *download, const char *addresses)
{
    const struct gateway *gateway = download->gateway;
    char name[SHA256_TEXT_SIZE];
    sha256_text(slice_of(download->host), name);
    name[PINNED_NAME_DIGITS] = '\0';
    unsigned port = gateway ? gateway->destination.port : download->destination.port;
    AUTO_FREE char *pinned = alloc_printf("%s.invalid:%u", name, port);
    transfer_list_add(&download->addresses, alloc_printf("+%s:%s", pinned, addresses));
    if (!gateway)
        transfer_list_add(&download->route, alloc_printf("::%s", pinned));
    else if (gateway->login)
        transfer_list_add(&download->proxy_headers, alloc_printf("Proxy-Authorization: %s", gateway->login));

    CURL *handle = download->handle;
    curl_easy_setopt(handle, CURLOPT_RESOLVE, download->addresses);
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, download->route);
    /* Left unset, these two would be taken from the environment. */
    curl_easy_setopt(handle, CURLOPT_PROXY, gateway ? pinned : "");
    curl_easy_setopt(handle, CURLOPT_NOPROXY, "");
    curl_easy_setopt(handle, CURLOPT_HTTPPROXYTUNNEL, (long)(gateway != NULL));
    curl_easy_setopt(handle, CURLOPT_PROXYHEADER, download->proxy_headers);
}

static void set_request(struct download *download)
{
    CURL *handle = download->handle;
    const struct download_spec *spec = &download->spec;
    bool is_own = index_owns_url(spec->index, download->url);
    if (is_own && spec->index->authorization)
        transfer_list_add(&download->headers, alloc_printf("Authorization: %s", spec->index->authorization));
    if (!index_verifies_host(spec->index, &download->destination)) {
        curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    if (spec->accept) {
        transfer_list_add(&download->headers, alloc_printf("Accept: %s", spec->accept));
        curl_easy_setopt(handle, CURLOPT_ACCEPT_ENCODING, "gzip");
    }
    curl_easy_setopt(handle, CURLOPT_URL, download->url);
    curl_easy_setopt(handle, CURLOPT_NOBODY, (long)spec->is_head);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, download->headers);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "sandq/" SANDQ_VERSION);
    /* With HTTP/2, libcurl would hold tens of megabytes for each download that waits. */
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
}

static void start_transfer(struct download *download, const char *addresses)
{
    CURL *handle = download->handle = alloc_checked(curl_easy_init());
    pin_addresses(download, addresses);
    set_request(download);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, download);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, download);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    if (download->is_other_host) {
        int64_t used_ms = (int64_t)(clock_monotonic_ms() - download->started_ms);
        curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS,
                         (long)MAX(download->downloader->settings->fetch_timeout_ms - used_ms, 1));
    }
    pool_add(download->pool, handle);
}

static void on_found(void *context, struct answer *answer)
{
    struct download *download = context;
    struct downloader *downloader = download->downloader;
    download->lookup = NULL;
    const char *refused = NULL;
    if (download->is_other_host)
        refused = resolver_drop_refused(downloader->network->resolver, &downloader->fetch_rules,
                                        download->destination.port, answer);
    AUTO_FREE char *addresses = fetch_format_addresses(answer);
    if (!addresses && refused)
        fail(download, HTTP_FORBIDDEN, "%s leads to %s, which the operator has not opened (--fetch-private)",
             download->host, refused);
    else if (!addresses)
        fail(download, HTTP_BAD_GATEWAY, "%s cannot be looked up: %s",
             download->gateway ? "the worker's own proxy" : download->destination.host,
             answer->failure ?: "it has no IP address");
    else if (choose_pool(download))
        start_transfer(download, addresses);
    if (download->has_failed)
        end(download);
}

static bool check_url(struct download *download)
{
    if (download->redirects > MAX_REDIRECTS)
        return fail(download, HTTP_BAD_GATEWAY, "there are more than %d redirects", MAX_REDIRECTS);
    AUTO_PROBLEM struct problem problem = {0};
    if (!fetch_rules_read_url(download->url, &download->destination, &problem))
        return fail(download, HTTP_FORBIDDEN, "the index gave a link, but %s", problem.message);
    destination_format(&download->destination, download->host);
    download->is_other_host = !index_includes_host(download->spec.index, &download->destination);
    if (download->is_other_host && !fetch_rules_permit(&download->downloader->fetch_rules, download->url,
                                                       &download->destination, &problem))
        return fail(download, HTTP_FORBIDDEN, "%s", problem.message);
    return true;
}

static void start_hop(struct download *download)
{
    if (!check_url(download)) {
        end(download);
        return;
    }
    struct network *network = download->downloader->network;
    const struct gateway *gateway = &network->gateway;
    download->gateway =
        !download->is_other_host && gateway_serves(gateway, &download->destination) ? gateway : NULL;
    const struct destination *next = download->gateway ? &gateway->destination : &download->destination;
    download->lookup = lookup_start(network->resolver, next->host, download->spec.asker, on_found, download);
}

static void proceed(void *context)
{
    struct download *download = context;
    if (!download->handle) {
        start_hop(download);
        return;
    }
    download->is_paused = false;
    download->turn_bytes = 0;
    /* This passes on what libcurl holds, and a failure in that would not end the transfer by itself. */
    CURLcode result = curl_easy_pause(download->handle, CURLPAUSE_CONT);
    if (result != CURLE_OK)
        on_transferred(download, result);
}

void download_resume(struct download *download)
{
    if (download->is_paused && download->spec.handler->has_room(download->spec.context))
        trigger_after_at_most(download->proceed, 0);
}

struct download *download_start(struct downloader *downloader, const struct download_spec *spec)
{
    struct download *download = NEW(struct download);
    *download = (struct download){downloader, *spec, trigger_new(downloader->base, proceed, download),
                                  .started_ms = clock_monotonic_ms(), .url = alloc_string(spec->url)};
    trigger_soon(download->proceed);
    return download;
}

void download_destroy(struct download *download)
{
    if (!download)
        return;
    drop_hop(download);
    trigger_destroy(download->proceed);
    free(download->url);
    free(download);
}

int downloader_open(struct event_base *base, const struct settings *settings, struct network *network,
                    const struct index_list *indexes, struct downloader **downloader, struct error *error)
{
    struct rules rules;
    if (fetch_rules_parse(settings, &rules, error) < 0)
        return -error->number;
    struct downloader *made = *downloader = NEW(struct downloader);
    *made = (struct downloader){base, settings, network, indexes, .fetch_rules = rules};
    made->pools = alloc_zeroed(indexes->count + 1, sizeof *made->pools);
    certificates_add_usual(&made->usual_certificates);
    return 0;
}

void downloader_close(struct downloader *downloader)
{
    if (!downloader)
        return;
    for (size_t i = 0; i < downloader->indexes->count; i++) {
        pool_destroy(downloader->pools[i].own);
        pool_destroy(downloader->pools[i].others);
    }
    rules_release(&downloader->fetch_rules);
    buffer_release(&downloader->usual_certificates);
    free(downloader->pools);
    free(downloader);
}
