/* Synchronous calls to Kafka: looking up a topic's offsets, and writing a single record. */
#pragma once

#include "common/json/text.h"
#include "common/kafka/kafka.h"

enum {
    RETRY_PAUSE_US = 20000, /* a new partition refuses requests for a moment */
};

struct sync_kafka {
    const struct settings *settings;
    rd_kafka_t *handle; /* fetches nothing, so no request queues behind a waiting fetch */
    int timeout_ms;     /* of each call */
};

/* Close `kafka` also after a failure. */
int sync_kafka_open(struct sync_kafka *kafka, const struct settings *settings, struct error *error);
void sync_kafka_close(struct sync_kafka *kafka);

/*
 * Lists each partition's offset at `when`: RD_KAFKA_OFFSET_BEGINNING, RD_KAFKA_OFFSET_END or a time. A
 * missing topic gives an empty list, and a forbidden topic -EACCES.
 */
int sync_kafka_offsets(const struct sync_kafka *kafka, const char *topic, int64_t when, json_t **offsets,
                       struct error *error);

/* Stores that list in `object`, under `key`. */
int sync_kafka_store_offsets(const struct sync_kafka *kafka, const char *topic, int64_t when, json_t *object,
                             const char *key, struct error *error);

/* Replaces each offset in `list` with the offset at `when`, in one request for each broker. */
rd_kafka_resp_err_t request_offsets(rd_kafka_t *handle, partition_list *list, int64_t when, int timeout_ms);

/* Returns the request's failure. An error about the topic goes to `topic_error`, and leaves `count` alone. */
rd_kafka_resp_err_t request_partition_count(rd_kafka_t *handle, rd_kafka_topic_t *topic, int timeout_ms,
                                            int *count, rd_kafka_resp_err_t *topic_error);

struct sync_record {
    const char *topic;
    int32_t partition; /* or RD_KAFKA_PARTITION_UA, for that of the key */
    int64_t offset;
    struct slice key, value;
    const char *correlation; /* or NULL */
};

/* Fills in the record's partition and offset once Kafka has it. -EACCES if Kafka forbids the write. */
int sync_kafka_write(const struct sync_kafka *kafka, struct sync_record *record, struct error *error);

/* A partition that the list lacks was added later, so its offset counts as 0. */
static inline int64_t offset_in(const json_t *offsets, int32_t partition)
{
    return json_int64(json_array_get(offsets, (size_t)partition), 0);
}
