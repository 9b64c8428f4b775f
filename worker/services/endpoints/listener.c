/* The port of --endpoints. */
#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/loop/descriptors.h"
#include "common/loop/listen.h"
#include "common/loop/socket_buffers.h"
#include "worker/services/endpoints/internal.h"

#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    ACCEPTS_A_TURN = 16,
    PAUSE_MS = 250,
};

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

/* Requests never have all the places, so there is an idle client, and those can keep nobody out. */
static void admit(struct endpoints *endpoints, int fd)
{
    while (endpoints->client_count == endpoints->max_clients)
        client_evict(TAILQ_FIRST(&endpoints->idle_clients));
    client_accept(endpoints, fd);
}

static void on_incoming(evutil_socket_t listener, UNUSED short what, void *context)
{
    struct endpoints *endpoints = context;
    for (int i = 0; i < ACCEPTS_A_TURN; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(endpoints, fd);
            continue;
        }
        if (errno != EAGAIN && errno != ECONNABORTED) {
            log_debug("cannot accept a connection to an endpoint: %s", strerror(errno));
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

/* An address that stands for all of the machine's is no use in a link, so the machine's name is taken. */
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
    struct site site;
    AUTO_FREE char *url = settings->endpoints_url ? alloc_string(settings->endpoints_url)
                                                  : default_url(settings->endpoints, fd);
    if (site_parse(url, &site, error) < 0)
        return error_wrap(error, "--endpoints-url");

    /* Accepted sockets inherit the options. */
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_bound_buffers(fd);
    struct endpoints *made = *endpoints = NEW(struct endpoints);
    *made = (struct endpoints){
        .base = base,
        .site = site,
        .idle_ms = settings->endpoint_idle_ms,
        .incoming = alloc_checked(event_new(base, fd, EV_READ | EV_PERSIST, on_incoming, made)),
        .resume = trigger_new(base, start_accepting, made),
        .max_clients = (size_t)descriptor_share_size(SHARE_ENDPOINTS),
    };
    made->fd = TAKE_FD(fd);
    TAILQ_INIT(&made->idle_clients);
    start_accepting(made);
    return 0;
}

void endpoints_close(struct endpoints *endpoints)
{
    if (!endpoints)
        return;
    while (!TAILQ_EMPTY(&endpoints->idle_clients))
        client_destroy(TAILQ_FIRST(&endpoints->idle_clients));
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
