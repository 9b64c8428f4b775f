/*
 * What dispatchers and workers have in common as members of a cluster: a lease in Redis, a producer, an
 * outbox, the health routes, metrics, and an orderly way to stop.
 */
#pragma once

#include "common/http/server.h"
#include "common/member/event_publisher.h"
#include "common/member/inbox_notices.h"
#include "common/member/outbox.h"

/* `struct redis_hooks` describes the first five. */
struct member_hooks {
    void (*list_held_work)(void *context, struct held_work *work); /* optional; the outbox lists its own */
    void (*session_refused)(void *context, const char *key, int64_t epoch); /* optional */
    void (*lost)(void *context, enum redis_loss loss);
    void (*fill_heartbeat)(void *context, struct heartbeat *heartbeat); /* optional */
    void (*woken)(void *context, const char *partition);

    /* Redis or Kafka is back, the outbox has room again, or it is time to stop. */
    void (*changed)(void *context);

    /* Optional. As in `struct redis_hooks`. */
    void (*server_seen)(void *context, const char *host, uint16_t port);

    /* Optional. A second signal has arrived, so the running work should be given up. */
    void (*hurry)(void *context);

    /* Checks what the daemon needs besides Redis and Kafka. */
    readiness_fn *check_ready;
};

/* Zero it before member_open(). */
struct cluster_member {
    struct event_base *base;
    const struct settings *settings;
    struct topic_names topics;
    struct redis_client *redis;
    struct broker *broker;
    struct outbox *outbox;
    struct result_statistics statistics;
    struct http_server *http; /* NULL without --http */
    struct event_publisher event_publisher;
    struct inbox_notices inbox_notices;
    bool topics_exist; /* Kafka has answered at least once */
    bool stopping;     /* take no new work, then call member_leave() */

    /* The rest is private. */
    enum program program;
    const struct member_hooks *hooks;
    void *context;
    struct trigger *terminated, *interrupted, *leave_timeout;
    bool was_signalled, leaving, left;
    struct error failure;
};

int member_open(struct cluster_member *member, struct event_base *base, const struct settings *settings,
                enum program program, const struct member_hooks *hooks, void *context, struct error *error);

/* Gives the answer of /readyz. */
int member_check_ready(struct cluster_member *member, struct error *reason);

/* Appends the metrics that both kinds of daemon have. */
void member_expose(struct cluster_member *member, struct buffer *text);

/* Runs the loop until the member has left. Fails if this Redis cannot be used. */
int member_run(struct cluster_member *member, struct error *error);

/* Call it once nothing is running. It publishes what is left, hands back the rest, and ends the loop. */
void member_leave(struct cluster_member *member);

/* Calls that are under way fail, so their contexts must still exist. */
void member_close(struct cluster_member *member);
