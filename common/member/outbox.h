/*
 * Publishes outcomes. Each is recorded in Redis, then produced to Kafka, then finished in Redis, so that a
 * member that takes over at any point publishes the same bytes. A result for an inbox is produced twice, and
 * is finished only when Kafka has both records.
 */
#pragma once

#include "common/member/broker.h"
#include "common/member/result_statistics.h"
#include "common/redis/calls.h"

struct outbox;

/* The two functions are called from the loop. */
struct outbox *outbox_new(struct event_base *base, const struct topic_names *topics,
                          struct redis_client *redis, struct broker *broker,
                          struct result_statistics *statistics, loop_fn *emptied, loop_fn *has_room,
                          void *context);

/* Call it after destroying the Redis client and the broker, whose calls fail as they go. Accepts NULL. */
void outbox_destroy(struct outbox *outbox);

struct outbox_item {
    int64_t number;
    struct buffer outcome; /* encoded; taken */
    struct sample *sample; /* taken; NULL for an event. It is counted once the job is finished in Redis */
    bool is_recorded;
    bool may_linger;     /* nobody is waiting for this one result */
    json_t *description; /* as in `struct outcome_record` */
    enum refusal session_end;

    /* May be NULL. Runs once, when Kafka has this very outcome, or will not get it from this member. */
    void (*settled)(void *context, bool delivered);
    void *context;
};

void outbox_add(struct outbox *outbox, struct outbox_item *item);

/* While this is on, results that may linger are produced together, which costs Kafka much less. */
void outbox_set_lingering(struct outbox *outbox, bool lingers);

/* Repeats whatever failed. Call it after joining Redis, and when Kafka gets out of reach. */
void outbox_resume(struct outbox *outbox);

/* Drops every outcome, since the jobs are no longer this member's. */
void outbox_forget(struct outbox *outbox);

void outbox_list_held_work(const struct outbox *outbox, struct held_work *work);

/* A member takes no more jobs while its outbox is full. */
bool outbox_is_full(const struct outbox *outbox);
bool outbox_is_empty(const struct outbox *outbox);
