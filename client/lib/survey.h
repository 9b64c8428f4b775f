/* Blocking calls on Kafka: where a topic's partitions start and end, and writing a single record. */
#pragma once

#include "common/json/text.h"
#include "common/kafka/kafka.h"

struct survey {
    const struct settings *settings;
    rd_kafka_t *kafka; /* it fetches nothing, so no fetch that waits for records holds a question up */
    int timeout_ms;    /* of each call */
};

/* Close it also after a failure. */
int survey_open(struct survey *survey, const struct settings *settings, struct error *error);
void survey_close(struct survey *survey);

/*
 * Makes a list of each partition's offset at `when`: RD_KAFKA_OFFSET_BEGINNING, RD_KAFKA_OFFSET_END or a
 * time. It is empty for a topic that does not exist. -EACCES if Kafka forbids the topic.
 */
int survey_offsets(const struct survey *survey, const char *topic, int64_t when, json_t **offsets,
                   struct error *error);

struct survey_record {
    const char *topic;
    int32_t partition; /* or RD_KAFKA_PARTITION_UA, for that of the key */
    int64_t offset;
    struct slice key, value;
    const char *correlation; /* or NULL */
};

/* Returns once Kafka has the record, whose partition and offset it fills in. -EACCES if Kafka forbids it. */
int survey_write(const struct survey *survey, struct survey_record *record, struct error *error);

/* A partition past the end of the list is newer than the list, so all of it comes after. */
static inline int64_t offset_in(const json_t *offsets, int32_t partition)
{
    return json_int64(json_array_get(offsets, (size_t)partition), 0);
}
