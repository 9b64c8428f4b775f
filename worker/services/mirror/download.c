/*
 * The first URL and every redirect are each checked. The operator chose the index's own host, and it gets the
 * login. Any other host is under the rules for downloading URLs. Hosts are looked up here, and libcurl is
 * given the addresses: its own lookups would escape the check, and would block when they are cancelled.
 */
#include "worker/services/mirror/download.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/http/transfers.h"
#include "common/http/url.h"
#include "common/loop/descriptors.h"
#include "common/loop/loop.h"
#include "common/loop/socket_buffers.h"
#include "worker/services/mirror/certificates.h"
#include "worker/services/network/fetch_rules.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    IDLE_MS = 10000,
    MAX_REDIRECTS = 10,
    CONNECT_TIMEOUT_MS = 20000,
    MAX_IGNORED_BYTES = 64 << 10, /* of an error or a redirect, which are read to keep the connection */
    TURN_BYTES = 128 << 10,       /* after these, the rest of the event loop has its turn */
    PINNED_NAME_DIGITS = 32,
};

/* Connections that trust the same certificates. libcurl reuses them, and parses the certificates once. */
struct connection_pool {
    struct trigger *idle;        /* NULL until the pool's first use */
    struct transfers *transfers; /* NULL while there is no connection */
    size_t count;

    /* Unless the certificates are in a file, libcurl parses them for each connection, which is slow. */
    int certificates_fd; /* -1 for libcurl's defaults */
};

/* Idle connections hold descriptors that sandboxes' own connections may need. */
static void close_connections(void *context)
{
    struct connection_pool *pool = context;
    if (pool->transfers)
        transfers_destroy(TAKE_PTR(pool->transfers));
}

static void pool_release(struct connection_pool *pool)
{
    if (!pool->idle)
        return;
    close_connections(pool);
    trigger_destroy(pool->idle);
    close_at(&pool->certificates_fd);
    curl_global_cleanup();
}

static curl_socket_t open_socket(UNUSED void *context, UNUSED curlsocktype purpose,
                                 struct curl_sockaddr *address)
{
    if (!descriptor_share_take(SHARE_OUTBOUND))
        return CURL_SOCKET_BAD;
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd < 0)
        descriptor_share_give_back(SHARE_OUTBOUND);
    else
        socket_bound_buffers(fd);
    return fd;
}

static int close_socket(UNUSED void *context, curl_socket_t fd)
{
    descriptor_share_give_back(SHARE_OUTBOUND);
    return close(fd);
}

struct index_pools {
    struct connection_pool own, others;
};

struct downloader {
    struct event_base *base;
    const struct settings *settings;
    struct network *network;
    const struct index_list *indexes;
    struct network_rules fetch_rules;
    struct buffer system_certificates;
    struct index_pools *pools; /* in the order of the indexes */
};

struct mirror_download {
    struct downloader *downloader;
    struct download_spec spec;
    struct trigger *proceed;
    int redirects;
    double started_ms;
    struct mirror_failure failure; /* its status is 0 if there is none */

    /* These describe the current request: the first, or that of a redirect. */
    char *url;
    struct destination destination;
    char host[DESTINATION_TEXT_SIZE];
    bool is_other_host;
    const struct upstream_proxy *upstream; /* NULL for a direct connection */
    struct lookup *lookup;
    struct connection_pool *pool;
    CURL *handle;
    struct curl_slist *headers, *proxy_headers, *route, *addresses;
    int64_t received, turn_bytes;
    bool has_head, is_paused;
};

static PRINTF_LIKE(3, 4) bool fail(struct mirror_download *download, enum http_status status,
                                   const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(download->failure.reason, sizeof download->failure.reason, format, arguments);
    va_end(arguments);
    download->failure.status = status;
    return false;
}

static void drop_hop(struct mirror_download *download)
{
    lookup_cancel(TAKE_PTR(download->lookup));
    CURL *handle = TAKE_PTR(download->handle);
    if (handle) {
        transfers_remove(download->pool->transfers, handle);
        if (--download->pool->count == 0)
            trigger_after(download->pool->idle, IDLE_MS);
    }
    curl_slist_free_all(TAKE_PTR(download->headers));
    curl_slist_free_all(TAKE_PTR(download->proxy_headers));
    curl_slist_free_all(TAKE_PTR(download->route));
    curl_slist_free_all(TAKE_PTR(download->addresses));
    download->received = 0;
    download->is_paused = false;
}

static void end(struct mirror_download *download)
{
    drop_hop(download);
    trigger_cancel(download->proceed);
    download->spec.handler->on_end(download->spec.context,
                                   download->failure.status ? &download->failure : NULL);
}

static bool check_size(struct mirror_download *download, int64_t size)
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

static bool pass_head(struct mirror_download *download)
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
                                    &(struct download_head){download->url, type ?: "", size});
    return true;
}

static size_t on_body(const char *data, UNUSED size_t one, size_t size, void *context)
{
    struct mirror_download *download = context;
    const struct download_spec *spec = &download->spec;
    if (!download->handle || download->failure.status)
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
    return download->failure.status ? 0 : size;
}

static void fail_for_status(struct mirror_download *download, long status)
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

static bool follow_redirect(struct mirror_download *download)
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
    struct mirror_download *download = context;
    long status = transfer_status(download->handle);
    if (status >= HTTP_FIRST_REDIRECT && status < HTTP_BAD_REQUEST && follow_redirect(download))
        return;
    if (status > HTTP_OK)
        fail_for_status(download, status);
    else if (result == CURLE_OK)
        pass_head(download);
    else if (!download->failure.status)
        fail(download, HTTP_UNAVAILABLE, "the download from %s%s failed: %s", download->host,
             download->upstream ? " through the worker's own proxy" : "", curl_easy_strerror(result));
    end(download);
}

static bool choose_pool(struct mirror_download *download)
{
    struct downloader *downloader = download->downloader;
    const struct package_index *index = download->spec.index;
    struct index_pools *pools = &downloader->pools[index - downloader->indexes->items];
    struct connection_pool *pool = download->pool = download->is_other_host ? &pools->others : &pools->own;
    if (pool->idle)
        return true;
    AUTO_BUFFER struct buffer certificates = {0};
    buffer_append_text(&certificates, buffer_slice(&index->certificates).data);
    if (download->is_other_host || certificates.size == 0)
        buffer_append_text(&certificates, buffer_slice(&downloader->system_certificates).data);
    AUTO_CLOSE int fd = -1;
    if (certificates.size > 0 &&
        ((fd = memfd_create("certificates", MFD_CLOEXEC)) < 0 ||
         write(fd, certificates.data, certificates.size) != (ssize_t)certificates.size))
        return fail(download, HTTP_UNAVAILABLE, "cannot load the certificates: %m");
    alloc_require(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    pool->certificates_fd = TAKE_FD(fd);
    pool->idle = trigger_new(downloader->base, close_connections, pool);
    return true;
}

static void pool_add(struct connection_pool *pool, struct event_base *base, CURL *transfer)
{
    if (pool->certificates_fd >= 0) {
        AUTO_FREE char *path = alloc_printf("/proc/self/fd/%d", pool->certificates_fd);
        curl_easy_setopt(transfer, CURLOPT_CAINFO, path);
        curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(transfer, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(transfer, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    if (!pool->transfers)
        pool->transfers = transfers_new(base, on_transferred);
    transfers_add(pool->transfers, transfer);
    pool->count++;
    trigger_cancel(pool->idle);
}

/* Transfers share libcurl's cache of addresses, so each host has a made-up name of its own there. */
static void pin_addresses(struct mirror_download *download, const char *addresses)
{
    const struct upstream_proxy *upstream = download->upstream;
    char name[SHA256_TEXT_SIZE];
    sha256_text(slice_of(download->host), name);
    name[PINNED_NAME_DIGITS] = '\0';
    unsigned port = upstream ? upstream->destination.port : download->destination.port;
    AUTO_FREE char *pinned = alloc_printf("%s.invalid:%u", name, port);
    transfer_list_add(&download->addresses, alloc_printf("+%s:%s", pinned, addresses));
    if (!upstream)
        transfer_list_add(&download->route, alloc_printf("::%s", pinned));
    else if (upstream->login)
        transfer_list_add(&download->proxy_headers, alloc_printf("Proxy-Authorization: %s", upstream->login));

    CURL *handle = download->handle;
    curl_easy_setopt(handle, CURLOPT_RESOLVE, download->addresses);
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, download->route);
    /* Left unset, these two would be taken from the environment. */
    curl_easy_setopt(handle, CURLOPT_PROXY, upstream ? pinned : "");
    curl_easy_setopt(handle, CURLOPT_NOPROXY, "");
    curl_easy_setopt(handle, CURLOPT_HTTPPROXYTUNNEL, (long)(upstream != NULL));
    curl_easy_setopt(handle, CURLOPT_PROXYHEADER, download->proxy_headers);
}

static void set_request(struct mirror_download *download)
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

static void start_transfer(struct mirror_download *download, const char *addresses)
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
    pool_add(download->pool, download->downloader->base, handle);
}

static void on_found(void *context, struct lookup_result *result)
{
    struct mirror_download *download = context;
    struct downloader *downloader = download->downloader;
    download->lookup = NULL;
    AUTO_PROBLEM struct problem problem = {0};
    AUTO_FREE char *addresses =
        fetch_rules_addresses(download->is_other_host ? &downloader->fetch_rules : NULL,
                              downloader->network->resolver, &download->destination, result, &problem);
    if (!addresses && download->upstream)
        fail(download, HTTP_BAD_GATEWAY, "the worker's own proxy cannot be looked up: %s",
             result->failure ?: "it has no IP address");
    else if (!addresses)
        fail(download, problem.code == PROBLEM_NOT_ALLOWED ? HTTP_FORBIDDEN : HTTP_BAD_GATEWAY, "%s",
             problem.message);
    else if (choose_pool(download))
        start_transfer(download, addresses);
    if (download->failure.status)
        end(download);
}

static bool check_url(struct mirror_download *download)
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

static void start_hop(struct mirror_download *download)
{
    if (!check_url(download)) {
        end(download);
        return;
    }
    struct network *network = download->downloader->network;
    const struct upstream_proxy *upstream = &network->upstream;
    bool is_proxied = !download->is_other_host && upstream_proxy_serves(upstream, &download->destination);
    download->upstream = is_proxied ? upstream : NULL;
    const struct destination *next = is_proxied ? &upstream->destination : &download->destination;
    download->lookup = lookup_start(network->resolver, next->host, download->spec.owner, on_found, download);
}

static void proceed(void *context)
{
    struct mirror_download *download = context;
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

void download_resume(struct mirror_download *download)
{
    if (download->is_paused && download->spec.handler->has_room(download->spec.context))
        trigger_after_at_most(download->proceed, 0);
}

struct mirror_download *download_start(struct downloader *downloader, const struct download_spec *spec)
{
    struct mirror_download *download = NEW(struct mirror_download);
    *download = (struct mirror_download){downloader, *spec, trigger_new(downloader->base, proceed, download),
                                         .started_ms = clock_monotonic_ms(), .url = alloc_string(spec->url)};
    trigger_soon(download->proceed);
    return download;
}

void download_destroy(struct mirror_download *download)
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
    struct network_rules rules;
    if (fetch_rules_parse(settings, &rules, error) < 0)
        return -error->number;
    struct downloader *made = *downloader = NEW(struct downloader);
    *made = (struct downloader){base, settings, network, indexes, .fetch_rules = rules};
    made->pools = alloc_zeroed(indexes->count + 1, sizeof *made->pools);
    certificates_add_system(&made->system_certificates);
    return 0;
}

void downloader_close(struct downloader *downloader)
{
    if (!downloader)
        return;
    for (size_t i = 0; i < downloader->indexes->count; i++) {
        pool_release(&downloader->pools[i].own);
        pool_release(&downloader->pools[i].others);
    }
    rules_release(&downloader->fetch_rules);
    buffer_release(&downloader->system_certificates);
    free(downloader->pools);
    free(downloader);
}
