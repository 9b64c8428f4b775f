/* A daemon's handle for producing, which is replaced when it is worn. Others use it through broker.h. */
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

struct producer;

struct outgoing {
    const char *topic;
    struct slice key, value;
    bool is_copied;                                           /* else the value must last until the report */
    struct slice id, batch, status, traceparent, correlation; /* the headers, where they are not absent */
};

/* The first member of whatever waits for a record's report. */
struct delivery {
    void (*report)(struct delivery *delivery, rd_kafka_resp_err_t failure);
    TAILQ_ENTRY(delivery) link; /* the producer's */
};

/* A configuration whose log goes to ours. */
int broker_conf_new(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t **conf,
                    struct error *error);

/* On a thread, which is left running if it takes longer; false then. A consumer does not leave its group. */
bool broker_destroy_handle(rd_kafka_t *handle, int64_t patience_ms);

int producer_new(struct event_base *base, const struct settings *settings, struct producer **producer,
                 struct error *error);

/* Records that are still under way fail first. Accepts NULL. */
void producer_destroy(struct producer *producer);

/* The report comes once, possibly before this returns. */
void producer_send(struct producer *producer, const struct outgoing *record, int64_t timestamp,
                   struct delivery *delivery);

/* It lasts until producer_renew_if_worn(). */
rd_kafka_t *producer_handle(const struct producer *producer);

/* The oldest record has got nowhere for a lease period. */
bool producer_is_stalled(const struct producer *producer);

/* Kafka was away, so the wait so far says nothing of the producer. */
void producer_forgive_wait(struct producer *producer);

/* Records that are under way then fail. */
void producer_renew_if_worn(struct producer *producer);
