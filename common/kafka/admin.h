/* Makes sure that Kafka answers and that the namespace's topics exist. */
#pragma once

#include "common/kafka/kafka.h"
#include "common/protocol/topics.h"

DEFINE_CLEANUP(rd_kafka_topic_t *, rd_kafka_topic_destroy)
DEFINE_CLEANUP(rd_kafka_AdminOptions_t *, rd_kafka_AdminOptions_destroy)
DEFINE_CLEANUP(const struct rd_kafka_metadata *, rd_kafka_metadata_destroy)

enum {
    /* With these counts, a confirmed record outlives any one broker, and writing goes on without it. */
    SAFE_REPLICAS = 3,
    SAFE_IN_SYNC_REPLICAS = 2,
};

/*
 * Creates whichever topics are missing, unless the settings forbid that, waits until each has leaders, and
 * gives their partition counts. Blocks for up to `timeout_ms`; safe from any thread. The error names Kafka
 * and its address.
 */
int kafka_ensure_topics(rd_kafka_t *kafka, const struct settings *settings, int timeout_ms,
                        int partition_counts[TOPIC_COUNT], struct error *error);

/* Does the same for one compacted topic, which is created with one partition. */
int kafka_ensure_compacted_topic(rd_kafka_t *kafka, const struct settings *settings, const char *name,
                                 struct error *error);
