/* A consumer that joins no group, so it starts in a few round trips and leaves nothing on the broker. */
#pragma once

#include "client/lib/kafka/records.h"

struct partition_cursor {
    int64_t next; /* the offset after the last record that was read */
    int64_t end;  /* only a replay uses it */
    bool is_read;
};

struct consumed_topic {
    char name[TOPIC_NAME_SIZE];
    rd_kafka_topic_t *handle;
    struct partition_cursor *partitions;
    int32_t partition_count;
    bool is_partial; /* only the partitions that were asked for are read, and no new one is */
};

/* Start zeroed. */
struct topic_consumer {
    rd_kafka_t *handle;
    rd_kafka_queue_t *queue; /* has both records and errors */
    struct consumed_topic **topics;
    size_t topic_count;
};

/*
 * Takes `conf`, and reads each partition from its `next` with a new handle. `event_fd` may be -1. Call it
 * again to read a re-created topic, because librdkafka 2.3 and later keep the deleted topic's leader epoch.
 */
int consumer_connect(struct topic_consumer *consumer, const struct settings *settings, rd_kafka_conf_t *conf,
                     int event_fd, struct error *error);
void consumer_close(struct topic_consumer *consumer);

/* Both may return NULL. */
struct consumed_topic *consumer_find_topic(const struct topic_consumer *consumer, const char *name);
struct consumed_topic *consumer_add_topic(struct topic_consumer *consumer, const char *name);

/* Starts to read a partition that is not being read. */
int consumer_add_partition(struct topic_consumer *consumer, struct consumed_topic *topic, int32_t partition,
                           int64_t offset, struct error *error);

/* Stops reading each of the topic's partitions. */
void consumer_drop_partitions(struct consumed_topic *topic);

static inline bool consumer_reads_partition(const struct consumed_topic *topic, int32_t partition)
{
    return partition < topic->partition_count && topic->partitions[partition].is_read;
}
