/* Reads topics from offsets of the past, and knows when it has caught up with the present. It blocks. */
#pragma once

#include "client/lib/survey.h"

#include <sys/queue.h>

DEFINE_CLEANUP(rd_kafka_message_t *, rd_kafka_message_destroy)
#define AUTO_RECORD CLEANUP(rd_kafka_message_destroy_at)

/* Start with {.survey = ...}. */
struct replay {
    const struct survey *survey;
    rd_kafka_t *consumer;
    rd_kafka_queue_t *queue;
    SLIST_HEAD(, replayed_topic) topics;
    size_t behind;       /* partitions that have not reached the end that was last noted */
    const char *trimmed; /* a topic that has lost some of the records that were asked for, or NULL */
    double noted_ms;     /* when the ends were noted */
    int idle_waits;      /* in a row that brought no record, while it was adrift */
    bool is_adrift;      /* at the last check, a partition's end was not where the reader is */
};

#define AUTO_REPLAY CLEANUP(replay_close)

void replay_close(struct replay *replay);

/* Reads a topic from those offsets on, or from its oldest record if they are NULL. Again, it does nothing. */
int replay_add(struct replay *replay, const char *name, const json_t *starts, struct error *error);

/* Likewise for each member of an object. */
int replay_add_all(struct replay *replay, json_t *starts_by_topic, struct error *error);

/* Moves the present up to now. */
int replay_note_ends(struct replay *replay, struct error *error);

/* For each topic, the offset that each partition has been read up to. NULL if memory ran out. */
json_t *replay_positions(const struct replay *replay);

/* Returns 1 with a record, or 0 after a short wait. Each second it checks on Kafka and for new partitions. */
int replay_next(struct replay *replay, rd_kafka_message_t **record, struct error *error);

/* Shows `visit` the records until it has caught up. A negative return ends it. */
typedef int replay_function(void *context, const rd_kafka_message_t *record, struct error *error);
int replay_catch_up(struct replay *replay, replay_function *visit, void *context, struct error *error);
