/*
 * A second consumer, with which partitions read at any offset. The group's consumer cannot do that quickly:
 * after a seek, or with a full queue, a partition waits for the long poll of the idle ones.
 *
 * This one belongs to no group, and stays about one fetch ahead. It is open only while partitions use it.
 */
#pragma once

#include "common/kafka/kafka.h"

enum {
    /* librdkafka fetches on while a queue has fewer entries. Each seek puts a marker there, which counts. */
    BACKLOG_QUEUE_ENTRIES = 8,
};

struct backlog_consumer {
    rd_kafka_t *kafka;
    size_t users;
    struct backlog_consumer **shared; /* where the next user finds it, or NULL once it is retired */
};

/* Returns `*shared`, which is opened first if it is NULL. Returns NULL, and logs why, if that fails. */
struct backlog_consumer *backlog_consumer_acquire(struct backlog_consumer **shared,
                                                  const struct settings *settings);

void backlog_consumer_release(struct backlog_consumer *consumer);

/* The next user gets a new one, and this one's last user closes it. */
void backlog_consumer_retire(struct backlog_consumer *consumer);

/* Serves its events, or closes it if it has no user and waits up to `close_ms` for that. Accepts NULL. */
void backlog_consumer_tend(struct backlog_consumer *consumer, int64_t close_ms);
