/* Opens librdkafka handles with sandq's settings and the operator's security. Never exits or prints. */
#pragma once

#include "common/base/cleanup.h"
#include "common/config/settings.h"

#include <librdkafka/rdkafka.h>

DEFINE_CLEANUP(rd_kafka_conf_t *, rd_kafka_conf_destroy)
DEFINE_CLEANUP(rd_kafka_event_t *, rd_kafka_event_destroy)
DEFINE_CLEANUP(rd_kafka_queue_t *, rd_kafka_queue_destroy)
DEFINE_CLEANUP(rd_kafka_topic_partition_list_t *, rd_kafka_topic_partition_list_destroy)

typedef rd_kafka_topic_partition_list_t partition_list;
#define AUTO_PARTITIONS CLEANUP(rd_kafka_topic_partition_list_destroy_at)

struct kafka_property {
    const char *name, *value;
};

/*
 * A producer is idempotent, partitions with murmur2 and retries for ever. A consumer stores and commits no
 * offset by itself. Neither makes the broker create a topic, or logs unless the caller sets a callback.
 */
int kafka_conf_new(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t **conf,
                   struct error *error);

int kafka_conf_set(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *error);
int kafka_conf_set_number(rd_kafka_conf_t *conf, const char *name, int64_t value, struct error *error);

/* `properties` ends with a NULL name. A NULL value is skipped. */
int kafka_conf_set_all(rd_kafka_conf_t *conf, const struct kafka_property *properties, struct error *error);

/* Adds the operator's security and properties, so every handle comes from here. Always takes `conf`. */
int kafka_open(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t *conf,
               rd_kafka_t **kafka, struct error *error);

/* Makes librdkafka signal the eventfd whenever `queue` stops being empty, so drain the queue each time. */
void kafka_queue_notify(rd_kafka_queue_t *queue, int event_fd);

/* Whether librdkafka's error, with its text, is about a password or a certificate. */
bool kafka_is_refusal(rd_kafka_resp_err_t code, const char *text);

/* Describes such an error, and returns -EACCES. It reads kafka-token-file, to say what is wrong there. */
int kafka_describe_refusal(const struct settings *settings, rd_kafka_resp_err_t code, const char *text,
                           struct error *error);

/* Describes a request that got no answer, and returns -EHOSTUNREACH. */
int kafka_unreachable(const struct settings *settings, rd_kafka_resp_err_t code, struct error *error);

/*
 * To a call that waits for a broker, a refused handshake looks like no connection. This tries a handshake
 * with a handle of its own, and returns -EACCES with the cause if that is refused, or else 0. It blocks.
 */
int kafka_security_check(const struct settings *settings, int timeout_ms, struct error *error);
