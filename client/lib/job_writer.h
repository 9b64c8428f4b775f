/* Produces jobs to the namespace's job topics, and follows each until Kafka has taken or refused it. */
#pragma once

#include "client/lib/transport.h"
#include "common/kafka/kafka.h"
#include "common/protocol/topics.h"

/* Start zeroed. */
struct job_writer {
    const struct settings *settings;
    struct topic_names topics;
    int partition_counts[TOPIC_COUNT];
    rd_kafka_t *producer;
    rd_kafka_queue_t *events;
    rd_kafka_event_t *reports; /* a batch of delivery reports, partly read */
    uint64_t sent;
    uint64_t settled;
    char last_trouble[256]; /* librdkafka's latest complaint about a connection, or empty */
};

/* Blocks until Kafka answers and has the topics. Close it also after a failure. */
int job_writer_open(struct job_writer *writer, const struct settings *settings,
                    const struct doorbell *doorbell, struct error *error);
void job_writer_close(struct job_writer *writer);

/* As a transport's `send`. */
int job_writer_send(struct job_writer *writer, const struct outgoing *job, const char *correlation,
                    struct problem *problem, struct error *error);

/* Reads delivery reports. True on meeting a job that Kafka refused for good. */
bool job_writer_settle(struct job_writer *writer, struct listener *listener, struct arrival *arrival);
