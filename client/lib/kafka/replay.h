/* Reads topics from earlier offsets, and knows when it has reached their ends. Every call may block. */
#pragma once

#include "client/lib/kafka/consumer.h"
#include "client/lib/kafka/sync_kafka.h"

/* Start with {.kafka = ...}. */
struct replay {
    const struct sync_kafka *kafka;
    struct topic_consumer consumer;
    size_t behind;       /* partitions that have not reached the end that was last noted */
    const char *trimmed; /* a topic that has lost some of the records that were asked for, or NULL */
    double noted_ms;     /* when the ends were noted */
    int idle_waits;      /* waits in a row without a record, while `is_off_end` */
    bool has_gap;        /* a partition from replay_add_partition() has skipped or repeated offsets */
    bool is_off_end;     /* at the last check, a partition's end was not where the reader is */
};

#define AUTO_REPLAY CLEANUP(replay_close)

void replay_close(struct replay *replay);

/* Reads a topic from `starts`, or from its oldest record if that is NULL. A known topic is ignored. */
int replay_add(struct replay *replay, const char *name, const json_t *starts, struct error *error);

/* Reads one partition of a topic, and no other. A known topic is ignored. */
int replay_add_partition(struct replay *replay, const char *name, int32_t partition, int64_t start,
                         struct error *error);

/* Calls replay_add() for each member of the object. */
int replay_add_all(struct replay *replay, json_t *starts_by_topic, struct error *error);

/* Looks up the ends again, so that the replay must also catch up with newer records. */
int replay_note_ends(struct replay *replay, struct error *error);

/* For each topic, the offset that each partition has been read up to. NULL if memory ran out. */
json_t *replay_positions(const struct replay *replay);

/* Returns 1 with a record, or 0 after a short wait. Looks for new partitions once a second. */
int replay_next(struct replay *replay, rd_kafka_message_t **record, struct error *error);

/* Calls `visit` for each record up to the ends, or until `visit` fails. */
typedef int replay_function(void *context, const rd_kafka_message_t *record, struct error *error);
int replay_catch_up(struct replay *replay, replay_function *visit, void *context, struct error *error);
