/* Blocking questions about where a topic's partitions start and end, for the work on batches. */
#pragma once

#include "common/kafka/kafka.h"
#include "common/protocol/json_text.h"

struct survey {
    const struct settings *settings;
    rd_kafka_t *kafka; /* a producer, so that no fetch that waits for records holds a question up */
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

/* A partition past the end of the list is newer than the list, so all of it comes after. */
static inline int64_t offset_in(const json_t *offsets, int32_t partition)
{
    return json_int64(json_array_get(offsets, (size_t)partition), 0);
}
