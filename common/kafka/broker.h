/* A daemon's producer, and its watch on the broker and the namespace's topics. */
#pragma once

#include "common/kafka/kafka.h"
#include "common/loop/loop.h"
#include "common/protocol/topics.h"

enum {
    /* librdkafka 2.0 can wait for ever to close a handle that has seen a topic deleted. */
    KAFKA_CLOSE_PATIENCE_MS = 5000,
};

struct broker;

struct broker_hooks {
    /* Kafka answers and the topics exist, for the first time or again. */
    void (*up)(void *context);

    /* For each record that was handed to broker_producer(), with its opaque. */
    void (*delivered)(void *opaque, rd_kafka_resp_err_t failure);
};

/* A configuration whose log goes to ours. */
int broker_conf_new(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t **conf,
                    struct error *error);

int broker_new(struct event_base *base, const struct settings *settings, const struct broker_hooks *hooks,
               void *context, struct broker **broker, struct error *error);

/* Records that are still under way fail first. Accepts NULL. */
void broker_destroy(struct broker *broker);

/* For one record to that topic. Not to be kept, as the producer is replaced at times. */
rd_kafka_t *broker_producer(struct broker *broker, const char *topic);

int broker_check_health(const struct broker *broker, struct error *error);
