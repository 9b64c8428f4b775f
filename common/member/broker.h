/* A daemon's access to Kafka: it produces records, and probes the broker and the namespace's topics. */
#pragma once

#include "common/kafka/kafka.h"
#include "common/loop/loop.h"
#include "common/protocol/topics.h"
#include "common/redis/stored.h"

#include <sys/queue.h>

enum {
    /* librdkafka 2.0 can wait for ever to close a handle that has seen a topic deleted. */
    KAFKA_CLOSE_TIMEOUT_MS = 5000,
};

struct broker;

struct outgoing_record {
    const char *topic;
    const int32_t *partition; /* NULL for that of the key */
    struct outcome content;   /* its `reply_topic` is ignored */
    bool is_copied;           /* else the value must last until the report */
};

/* Embed this as the first member of whatever waits for a record's delivery report. */
struct delivery {
    void (*report)(struct delivery *delivery, rd_kafka_resp_err_t failure);
    TAILQ_ENTRY(delivery) link; /* private to the producer */
};

struct broker_hooks {
    /* Kafka answers and the topics exist, for the first time or after a failure. */
    void (*up)(void *context);

    /* broker_is_out_of_reach() has become true. */
    void (*out_of_reach)(void *context);

    /* The timestamp for a record. By default, Kafka 4 refuses one that is over an hour ahead of its clock. */
    int64_t (*now_ms)(void *context);
};

int broker_new(struct event_base *base, const struct settings *settings, const struct broker_hooks *hooks,
               void *context, struct broker **broker, struct error *error);

/* Records that are still under way fail first. Accepts NULL. */
void broker_destroy(struct broker *broker);

/* `delivery` gets one report, possibly before this returns. */
void broker_produce(struct broker *broker, const struct outgoing_record *record, struct delivery *delivery);

/* Whether the failure says nothing about the record. */
bool delivery_failure_is_transient(rd_kafka_resp_err_t failure);

/* Lends the producer's handle to a thread. The handle is not replaced until it is given back. */
rd_kafka_t *broker_lend(struct broker *broker);
void broker_give_back(struct broker *broker);

/* Kafka has not answered this process, or not taken its oldest record, for a lease period. */
bool broker_is_out_of_reach(const struct broker *broker);

/* Requests that can wait should check this first, since a stuck producer is not replaced while it is lent. */
bool broker_is_worth_asking(const struct broker *broker);

/* Counts the partitions of all job topics, as of Kafka's last answer. */
size_t broker_count_job_partitions(const struct broker *broker);

/* The size that results are cut to: --max-record-bytes, or less if the result topic is known to take less. */
size_t broker_max_result_bytes(const struct broker *broker);

int broker_check_health(const struct broker *broker, struct error *error);

/* As kafka_conf_new(), but librdkafka's log goes to the daemon's. */
int daemon_kafka_conf_new(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t **conf,
                          struct error *error);

/* Returns false, and leaves a thread at it, if it takes too long. A consumer does not leave its group. */
bool daemon_kafka_destroy(rd_kafka_t *handle, int64_t timeout_ms);
