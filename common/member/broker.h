/* A daemon's producer, and its watch on the broker and the namespace's topics. */
#pragma once

#include "common/member/producer.h"

struct broker;

struct broker_hooks {
    /* Kafka answers and the topics exist, for the first time or again; or it is within reach again. */
    void (*up)(void *context);

    /* broker_is_out_of_reach() has become true. */
    void (*out_of_reach)(void *context);

    /* The time to put on a record. By default, Kafka 4 refuses one that is over an hour ahead of its own. */
    int64_t (*now_ms)(void *context);
};

int broker_new(struct event_base *base, const struct settings *settings, const struct broker_hooks *hooks,
               void *context, struct broker **broker, struct error *error);

/* Records that are still under way fail first. Accepts NULL. */
void broker_destroy(struct broker *broker);

/* The report comes once, possibly before this returns. */
void broker_produce(struct broker *broker, const struct outgoing *record, struct delivery *delivery);

/* For another thread's questions. The producer, which is replaced at times, stays until it is given back. */
rd_kafka_t *broker_lend(struct broker *broker);
void broker_give_back(struct broker *broker);

/* For a lease period, Kafka has not answered this process, or not taken a record of its. Others may fare
 * better. */
bool broker_is_out_of_reach(const struct broker *broker);

/* Whether to borrow the producer for a question that can wait. A stuck one is replaced only while not lent.
 */
bool broker_is_worth_asking(const struct broker *broker);

/* Of all job topics together, when Kafka last answered. */
size_t broker_count_job_partitions(const struct broker *broker);

int broker_check_health(const struct broker *broker, struct error *error);
