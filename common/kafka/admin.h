/* Makes sure that Kafka answers and that the namespace's topics exist, and reads a topic's settings. */
#pragma once

#include "common/kafka/topic_creator.h"
#include "common/protocol/topics.h"

DEFINE_CLEANUP(rd_kafka_topic_t *, rd_kafka_topic_destroy)
DEFINE_CLEANUP(const struct rd_kafka_metadata *, rd_kafka_metadata_destroy)

/*
 * Creates whichever topics are missing, unless the settings forbid that, waits until each has leaders, and
 * gives their partition counts. Blocks for up to `timeout_ms`, and as long again for each request that
 * creates a topic; safe from any thread. The error names Kafka and its address.
 */
int kafka_ensure_topics(rd_kafka_t *kafka, const struct settings *settings, int timeout_ms,
                        int partition_counts[TOPIC_COUNT], struct error *error);

/* Does the same for one topic, which is created with as much of `wanted` as Kafka allows. */
int kafka_ensure_topic(rd_kafka_t *kafka, const struct settings *settings, const char *name,
                       const struct topic_plan *wanted, int timeout_ms, struct error *error);

/* Does the same for one compacted topic, which is created with one partition. */
int kafka_ensure_compacted_topic(rd_kafka_t *kafka, const struct settings *settings, const char *name,
                                 struct error *error);

/*
 * Returns an object with the text of each of the topic's settings, or NULL if Kafka has not answered. The
 * object is empty for an account that may not read them. It blocks.
 */
json_t *kafka_topic_settings(rd_kafka_t *kafka, const char *name, int timeout_ms);
