/* librdkafka handles, with sandq's choices in place of the defaults that hurt. Never exits or prints. */
#pragma once

#include "common/base/cleanup.h"
#include "common/config/settings.h"

#include <librdkafka/rdkafka.h>

DEFINE_CLEANUP(rd_kafka_conf_t *, rd_kafka_conf_destroy)
DEFINE_CLEANUP(rd_kafka_event_t *, rd_kafka_event_destroy)
DEFINE_CLEANUP(rd_kafka_queue_t *, rd_kafka_queue_destroy)
DEFINE_CLEANUP(rd_kafka_topic_partition_list_t *, rd_kafka_topic_partition_list_destroy)

/*
 * A producer is idempotent, partitions with murmur2 and retries for ever. A consumer stores and commits no
 * offset by itself. Neither makes the broker create a topic, and both keep their log to themselves unless the
 * caller sets a callback for it.
 */
int kafka_conf_new(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t **conf,
                   struct error *error);

int kafka_conf_set(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *error);
int kafka_conf_set_number(rd_kafka_conf_t *conf, const char *name, int64_t value, struct error *error);

/* Adds the operator's security and properties. Takes `conf`, also when it fails. */
int kafka_open(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t *conf,
               rd_kafka_t **kafka, struct error *error);

/* Makes librdkafka add to the eventfd whenever `queue` stops being empty. Drain the queue after each. */
void kafka_queue_notify(rd_kafka_queue_t *queue, int event_fd);
