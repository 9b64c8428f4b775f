/* A daemon's producer, and its watch on the broker and the namespace's topics. */
#pragma once

#include "common/base/slice.h"
#include "common/kafka/kafka.h"
#include "common/loop/loop.h"
#include "common/protocol/topics.h"

#include <sys/queue.h>

enum {
    /* librdkafka 2.0 can wait for ever to close a handle that has seen a topic deleted. */
    KAFKA_CLOSE_PATIENCE_MS = 5000,
};

struct broker;

struct broker_hooks {
    /* Kafka answers and the topics exist, for the first time or again; or it is within reach again. */
    void (*up)(void *context);

    /* broker_is_out_of_reach() has become true. */
    void (*out_of_reach)(void *context);

    /* The time to put on a record. By default, Kafka 4 refuses one that is over an hour ahead of its own. */
    int64_t (*now_ms)(void *context);
};

/* A configuration whose log goes to ours. */
int broker_conf_new(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t **conf,
                    struct error *error);

int broker_new(struct event_base *base, const struct settings *settings, const struct broker_hooks *hooks,
               void *context, struct broker **broker, struct error *error);

/* Records that are still under way fail first. Accepts NULL. */
void broker_destroy(struct broker *broker);

struct outgoing {
    const char *topic;
    struct slice key, value;
    bool is_copied;                                           /* else the value must last until the report */
    struct slice id, batch, status, traceparent, correlation; /* the headers, where they are not absent */
};

/* The first member of whatever waits for a record's report. */
struct delivery {
    void (*report)(struct delivery *delivery, rd_kafka_resp_err_t failure);
    TAILQ_ENTRY(delivery) link; /* the broker's */
};

/* The report comes once, possibly before this returns. */
void broker_produce(struct broker *broker, const struct outgoing *record, struct delivery *delivery);

/* For another thread's questions. The producer, which is replaced at times, stays until it is given back. */
rd_kafka_t *broker_lend(struct broker *broker);
void broker_give_back(struct broker *broker);

/* For a lease period, Kafka has not answered this process, or not taken a record of its. Others may fare
 * better. */
bool broker_is_out_of_reach(const struct broker *broker);

int broker_check_health(const struct broker *broker, struct error *error);
