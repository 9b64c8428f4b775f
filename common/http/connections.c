#include "common/http/connections.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/loop/loop.h"

#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/queue.h>

enum {
    PAUSE_MS = 250,
    MAX_INPUT_BYTES = 64 << 10, /* evhttp reads on while a client leaves its response unread */
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct http_connections *all;
    int fd;
};

struct http_connections {
    struct evconnlistener *listener;
    struct bufferevent *accepted; /* of the connection that has yet to be counted, or NULL */
    struct trigger *counting, *resuming;
    TAILQ_HEAD(, connection) list; /* oldest first */
    size_t count, max_count;
};

static void resume(void *context)
{
    struct http_connections *connections = context;
    if (!connections->accepted && connections->count <= connections->max_count)
        evconnlistener_enable(connections->listener);
}

static void on_closed(UNUSED struct evhttp_connection *closed, void *context)
{
    AUTO_FREE struct connection *connection = context;
    TAILQ_REMOVE(&connection->all->list, connection, link);
    connection->all->count--;
    trigger_soon(connection->all->resuming);
}

/* By now evhttp has made its connection, which is the argument of the bufferevent's callbacks. */
static void count_accepted(void *context)
{
    struct http_connections *connections = context;
    struct bufferevent *accepted = TAKE_PTR(connections->accepted);
    void *owner = NULL;
    bufferevent_getcb(accepted, NULL, NULL, NULL, &owner);
    if (owner) {
        struct connection *connection = NEW(struct connection);
        *connection = (struct connection){.all = connections, .fd = bufferevent_getfd(accepted)};
        TAILQ_INSERT_TAIL(&connections->list, connection, link);
        connections->count++;
        evhttp_connection_set_closecb(owner, on_closed, connection);
    }
    bufferevent_decref(accepted);

    /* A route may still hold its request, so evhttp is left to free it, as when a client hangs up. */
    if (connections->count > connections->max_count)
        shutdown(TAILQ_FIRST(&connections->list)->fd, SHUT_RDWR);
    resume(connections);
}

static struct bufferevent *on_accepted(struct event_base *base, void *context)
{
    struct http_connections *connections = context;
    connections->accepted = alloc_checked(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setwatermark(connections->accepted, EV_READ, 0, MAX_INPUT_BYTES);
    bufferevent_incref(connections->accepted);
    evconnlistener_disable(connections->listener);
    trigger_soon(connections->counting);
    return connections->accepted;
}

/* The connection stays in the kernel's queue, so without a pause the loop would do nothing but fail again. */
static void on_accept_failed(struct evconnlistener *listener, UNUSED void *http)
{
    log_debug("cannot accept a connection to --http: %m");
    evconnlistener_disable(listener);
}

struct http_connections *http_connections_new(struct event_base *base, struct evhttp *http, int fd,
                                              size_t max_count)
{
    struct http_connections *made = NEW(struct http_connections);
    *made = (struct http_connections){
        .listener = alloc_checked(
            evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd)),
        .counting = trigger_new(base, count_accepted, made),
        .resuming = trigger_new_periodic(base, PAUSE_MS, resume, made),
        .max_count = max_count,
    };
    TAILQ_INIT(&made->list);
    evconnlistener_set_error_cb(made->listener, on_accept_failed);
    evhttp_set_bevcb(http, on_accepted, made);
    alloc_checked(evhttp_bind_listener(http, made->listener));
    return made;
}

void http_connections_destroy(struct http_connections *connections)
{
    if (connections->accepted)
        bufferevent_decref(connections->accepted);
    trigger_destroy(connections->counting);
    trigger_destroy(connections->resuming);
    free(connections);
}
