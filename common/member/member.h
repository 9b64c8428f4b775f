/*
 * What a dispatcher and a worker have in common: a lease in Redis, a producer, an outbox, the health routes,
 * metrics, and an orderly way to stop.
 */
#pragma once

#include "common/http/server.h"
#include "common/member/event_publisher.h"
#include "common/member/outbox.h"

/* Those marked optional may be NULL. See `struct store_hooks` for the first five. */
struct member_hooks {
    void (*take_stock)(void *context, struct stock *stock); /* optional; the outbox's is taken for it */
    void (*session_refused)(void *context, const char *key, int64_t epoch); /* optional */
    void (*lost)(void *context, enum store_loss loss);
    void (*advertise)(void *context, struct advert *advert); /* optional */
    void (*woken)(void *context, const char *partition);

    /* Redis or Kafka is back, the outbox has room again, or it is time to stop: look at the state anew. */
    void (*changed)(void *context);

    /* A second signal: give up what is running. Optional. */
    void (*hurry)(void *context);

    /* Whatever else it takes to be ready. */
    readiness_fn *check_ready;
};

/* Start from a zeroed one. */
struct member {
    struct store *store;
    struct broker *broker;
    struct outbox *outbox;
    struct result_statistics *result_statistics;
    struct http_server *http; /* NULL without --http */
    struct event_publisher event_publisher;
    bool topics_exist; /* Kafka has answered at least once */
    bool stopping;     /* take no new work, then call member_leave() */

    /* The rest is private. */
    struct event_base *base;
    const struct member_hooks *hooks;
    void *context;
    struct trigger *terminated, *interrupted, *impatient;
    bool was_signalled, leaving, left;
    struct error refusal;
};

int member_open(struct member *member, struct event_base *base, const struct settings *settings,
                const struct membership *membership, const struct member_hooks *hooks, void *context,
                struct error *error);

/* As /readyz. */
int member_check_ready(struct member *member, struct error *reason);

/* Appends the metrics that both kinds of daemon have. */
void member_expose(struct member *member, struct buffer *text);

/* Runs the loop until the member has left. Fails if this Redis cannot be used. */
int member_run(struct member *member, struct error *error);

/* Nothing is running any more: publishes what is left, hands back the rest, and ends the loop. */
void member_leave(struct member *member);

/* Calls that are under way fail, so their contexts must still be there. */
void member_close(struct member *member);
