/*
 * Takes outcomes to the result topic. Each is recorded in Redis, then produced, then marked done, so whoever
 * takes over at any point between publishes the same bytes.
 */
#pragma once

#include "common/member/broker.h"
#include "common/member/result_statistics.h"
#include "common/redis/calls.h"

struct outbox;

/* The two functions are called from the loop. */
struct outbox *outbox_new(struct event_base *base, const struct settings *settings, struct store *store,
                          struct broker *broker, struct result_statistics *result_statistics,
                          loop_fn *emptied, loop_fn *has_room, void *context);

/* After the store and the broker, which answer their calls as they go. Accepts NULL. */
void outbox_destroy(struct outbox *outbox);

struct posting {
    int64_t number;
    struct buffer outcome; /* encoded; taken */
    struct sample *sample; /* taken; NULL for an event. It is counted once the job is finished in Redis */
    bool is_recorded;
    bool may_linger;     /* nobody is waiting for this one result */
    json_t *description; /* as in `struct recording` */
    enum refusal session_end;

    /* May be NULL. Runs once, when Kafka has the outcome as it is here, or will not get it from this member.
     */
    void (*settled)(void *context, bool delivered);
    void *context;
};

void outbox_post(struct outbox *outbox, struct posting *posting);

/* While this is on, results that may linger are produced together, which costs the broker much less. */
void outbox_set_lingering(struct outbox *outbox, bool lingers);

/* Repeats whatever failed. For when the store has joined, and when the broker is out of reach. */
void outbox_resume(struct outbox *outbox);

/* The jobs are no longer this member's. */
void outbox_forget(struct outbox *outbox);

void outbox_take_stock(const struct outbox *outbox, struct stock *stock);

/* A member takes no more jobs while it is full. */
bool outbox_is_full(const struct outbox *outbox);
bool outbox_is_empty(const struct outbox *outbox);
