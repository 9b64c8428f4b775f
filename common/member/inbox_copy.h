/*
 * A result's copy for its client's inbox (common/protocol/inbox.h). A copy that Kafka will never take is
 * given up, so that it holds up no partition. Its client then finds the result in the result topic.
 */
#pragma once

#include "common/member/broker.h"
#include "common/protocol/inbox.h"

/* What a member's copies share. Set the first two fields, and zero the rest. */
struct inbox_copier {
    struct broker *broker;
    const char *topic;

    bool lacks_topic; /* a copy has waited for the topic in vain, so the others need not wait */
    double next_warning_ms;
    int held[MAX_INBOXES]; /* how many copies for each inbox wait for their originals */
};

enum inbox_copy_state {
    COPY_NOT_DUE,
    COPY_DUE,
    COPY_DUE_EMPTY, /* the topic takes no record this large, so the client gets the headers alone */
};

/* Start zeroed. */
struct inbox_copy {
    struct delivery delivery;
    struct inbox_copier *copier; /* NULL unless the result names an inbox */
    int32_t partition;
    enum inbox_copy_state state;
    bool is_held;
    bool must_pause;   /* the last try has failed, and one at once would fail too */
    double give_up_ms; /* 0 until Kafka has not known the inbox */
    loop_fn *reported;
    void *context;
};

/* Makes the copy due if the result names an inbox. Later calls do nothing. */
void inbox_copy_prepare(struct inbox_copy *copy, struct inbox_copier *copier, const struct outcome *result,
                        loop_fn *reported, void *context);

/* `reported` is called once, possibly before this returns. The result's bytes must last until then. */
void inbox_copy_produce(struct inbox_copy *copy, const struct outcome *result);

/* Says whether the copy waits for its original. Call it with false before the copy is freed. */
void inbox_copy_set_held(struct inbox_copy *copy, bool is_held);

/* Whether a copy for the same inbox is held, which this one must not overtake. */
static inline bool inbox_copy_is_behind_held(const struct inbox_copy *copy)
{
    return copy->copier->held[copy->partition] > 0;
}

static inline bool inbox_copy_is_due(const struct inbox_copy *copy)
{
    return copy->state != COPY_NOT_DUE;
}
