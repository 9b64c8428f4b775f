#include "worker/services/endpoints/endpoints.h"

#include "common/alloc/alloc.h"
#include "common/base/digest.h"
#include "common/log/log.h"
#include "common/loop/descriptors.h"
#include "common/loop/listen.h"
#include "common/loop/socket_buffers.h"
#include "worker/services/endpoints/connection.h"

#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    MAX_SESSION_ENDPOINTS = 64,
    ACCEPTS_PER_TURN = 16,
    PAUSE_MS = 250,
};

_Static_assert(ENDPOINT_TOKEN_LENGTH == 2 * (TOKEN_TEXT_SIZE - 1), "a secret takes two random tokens");

static void destroy(struct endpoint *endpoint)
{
    while (!TAILQ_EMPTY(&endpoint->connections))
        connection_destroy(TAILQ_FIRST(&endpoint->connections));
    map_remove(&endpoint->set->endpoints->by_label, &endpoint->entry);
    LIST_REMOVE(endpoint, link);
    endpoint->set->count--;
    free(endpoint);
}

void endpoint_set_release(struct endpoint_set *set)
{
    for (struct endpoint *next = LIST_FIRST(&set->members), *endpoint; (endpoint = next);) {
        next = LIST_NEXT(endpoint, link);
        destroy(endpoint);
    }
}

static struct endpoint *find(const struct endpoint_set *set, uint16_t port)
{
    struct endpoint *endpoint = LIST_FIRST(&set->members);
    while (endpoint && endpoint->port != port)
        endpoint = LIST_NEXT(endpoint, link);
    return endpoint;
}

static struct endpoint *create(struct endpoint_set *set, uint16_t port, struct problem *problem)
{
    if (set->count == MAX_SESSION_ENDPOINTS) {
        problem_set(problem, PROBLEM_LIMIT_EXCEEDED, "port", "a session has at most %d endpoints open",
                    MAX_SESSION_ENDPOINTS);
        return NULL;
    }
    AUTO_FREE struct endpoint *endpoint = NEW(struct endpoint);
    struct error error;
    if (token_generate(endpoint->token, &error) < 0 ||
        token_generate(endpoint->token + ENDPOINT_TOKEN_LENGTH / 2, &error) < 0) {
        problem_set(problem, PROBLEM_INTERNAL, NULL, "%s", error.message);
        return NULL;
    }
    endpoint->set = set;
    endpoint->port = port;
    endpoint_label_of(slice_of(endpoint->token), endpoint->label);
    TAILQ_INIT(&endpoint->connections);
    alloc_require(map_insert(&set->endpoints->by_label, &endpoint->entry, endpoint->label, endpoint));
    LIST_INSERT_HEAD(&set->members, endpoint, link);
    set->count++;
    return TAKE_PTR(endpoint);
}

json_t *endpoint_open(struct endpoint_set *set, uint16_t port, struct problem *problem)
{
    const struct endpoint *endpoint = find(set, port);
    if (!endpoint && !(endpoint = create(set, port, problem)))
        return NULL;
    const struct base_url *base_url = &set->endpoints->base_url;
    AUTO_BUFFER struct buffer url = {0};
    base_url_append_origin(base_url, endpoint->token, &url);
    base_url_append_prefix(base_url, endpoint->token, &url);
    buffer_append_text(&url, "/");
    return alloc_checked(json_string(url.data));
}

bool endpoint_close(struct endpoint_set *set, uint16_t port)
{
    struct endpoint *endpoint = find(set, port);
    if (!endpoint)
        return false;
    destroy(endpoint);
    return true;
}

/* Requests never use all the connections, so there is always an idle connection to evict. */
static void admit(struct endpoints *endpoints, int fd)
{
    while (endpoints->connection_count == endpoints->max_connections)
        connection_evict(TAILQ_FIRST(&endpoints->idle_connections));
    connection_accept(endpoints, fd);
}

static void on_incoming(evutil_socket_t listener, UNUSED short what, void *context)
{
    struct endpoints *endpoints = context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(endpoints, fd);
            continue;
        }
        if (errno != EAGAIN && errno != ECONNABORTED) {
            log_debug("cannot accept a connection to an endpoint: %m");
            event_del(endpoints->incoming);
            trigger_after(endpoints->resume, PAUSE_MS);
        }
        return;
    }
}

static void start_accepting(void *context)
{
    struct endpoints *endpoints = context;
    event_add(endpoints->incoming, NULL);
}

/* A wildcard address is of no use in a link, so the machine's name replaces it. */
static char *default_url(const char *address, int fd)
{
    char machine[HOST_NAME_MAX + 1] = "localhost";
    AUTO_FREE char *host = alloc_copy(address, (size_t)(strrchr(address, ':') - address));
    bool is_any = !*host || strcmp(host, "0.0.0.0") == 0 || strcmp(host, "[::]") == 0;
    if (is_any)
        gethostname(machine, sizeof machine);
    return alloc_printf("http://%s:%u", is_any ? machine : host, listen_port(fd));
}

int endpoints_open(struct event_base *base, const struct settings *settings, struct endpoints **endpoints,
                   struct error *error)
{
    if (!settings->endpoints)
        return settings->endpoints_url ? error_set(error, EINVAL, "--endpoints-url needs --endpoints") : 0;
    AUTO_CLOSE int fd = -1;
    if (listen_at("--endpoints", settings->endpoints, &fd, error) < 0)
        return -error->number;
    struct base_url base_url;
    AUTO_FREE char *url = settings->endpoints_url ? alloc_string(settings->endpoints_url)
                                                  : default_url(settings->endpoints, fd);
    if (base_url_parse(url, &base_url, error) < 0)
        return error_wrap(error, "--endpoints-url");

    /* Accepted sockets inherit the options. */
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    socket_bound_buffers(fd);
    struct endpoints *made = *endpoints = NEW(struct endpoints);
    *made = (struct endpoints){
        .base = base,
        .base_url = base_url,
        .idle_ms = settings->endpoint_idle_ms,
        .incoming = alloc_checked(event_new(base, fd, EV_READ | EV_PERSIST, on_incoming, made)),
        .resume = trigger_new(base, start_accepting, made),
        .max_connections = (size_t)descriptor_share_size(SHARE_ENDPOINTS),
    };
    made->fd = TAKE_FD(fd);
    TAILQ_INIT(&made->idle_connections);
    start_accepting(made);
    return 0;
}

void endpoints_close(struct endpoints *endpoints)
{
    if (!endpoints)
        return;
    while (!TAILQ_EMPTY(&endpoints->idle_connections))
        connection_destroy(TAILQ_FIRST(&endpoints->idle_connections));
    event_free(endpoints->incoming);
    trigger_destroy(endpoints->resume);
    close(endpoints->fd);
    free(endpoints);
}

bool endpoints_check_served(const struct endpoints *endpoints, struct problem *problem)
{
    return endpoints || problem_set(problem, PROBLEM_NOT_ALLOWED, NULL,
                                    "this worker serves no endpoints: start it with --endpoints HOST:PORT");
}
