#include "worker/services/mirror/connection_pool.h"

#include "common/alloc/alloc.h"
#include "common/loop/descriptors.h"
#include "common/loop/loop.h"
#include "common/loop/socket_buffers.h"

#include <stdio.h>
#include <sys/mman.h>

enum {
    IDLE_MS = 10000,
};

struct pool {
    struct event_base *base;
    transfer_done_fn *done;
    struct transfers *transfers; /* NULL while there is no connection */
    size_t count;
    struct trigger *idle;

    /* libcurl parses certificates anew for each connection, which takes a while, unless they are in a file.
     */
    int certificates_fd;
    char certificates_path[32];
};

DEFINE_CLEANUP(struct pool *, pool_destroy)

/* Idle connections hold descriptors that sandboxes' own connections may need. */
static void close_connections(void *context)
{
    struct pool *pool = context;
    if (pool->transfers)
        transfers_destroy(TAKE_PTR(pool->transfers));
}

struct pool *pool_new(struct event_base *base, struct slice certificates, transfer_done_fn *done,
                      struct error *error)
{
    alloc_require(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    CLEANUP(pool_destroy_at) struct pool *pool = NEW(struct pool);
    *pool =
        (struct pool){base, done, .idle = trigger_new(base, close_connections, pool), .certificates_fd = -1};
    if (certificates.size == 0)
        return TAKE_PTR(pool);
    int fd = pool->certificates_fd = memfd_create("certificates", MFD_CLOEXEC);
    if (fd < 0 || write(fd, certificates.data, certificates.size) != (ssize_t)certificates.size) {
        error_errno(error, "cannot load the certificates");
        return NULL;
    }
    snprintf(pool->certificates_path, sizeof pool->certificates_path, "/proc/self/fd/%d", fd);
    return TAKE_PTR(pool);
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    close_connections(pool);
    trigger_destroy(pool->idle);
    close_at(&pool->certificates_fd);
    free(pool);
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

void pool_add(struct pool *pool, CURL *transfer)
{
    if (pool->certificates_fd >= 0) {
        curl_easy_setopt(transfer, CURLOPT_CAINFO, pool->certificates_path);
        curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(transfer, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(transfer, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    if (!pool->transfers)
        pool->transfers = transfers_new(pool->base, pool->done);
    transfers_add(pool->transfers, transfer);
    pool->count++;
    trigger_cancel(pool->idle);
}

void pool_remove(struct pool *pool, CURL *transfer)
{
    transfers_remove(pool->transfers, transfer);
    if (--pool->count == 0)
        trigger_after(pool->idle, IDLE_MS);
}
