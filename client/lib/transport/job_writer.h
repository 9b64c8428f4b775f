/* Produces jobs to the namespace's job topics, and follows each until Kafka has taken or refused it. */
#pragma once

#include "client/lib/transport/transport.h"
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
    uint64_t reported;
    char last_error[512]; /* librdkafka's latest complaint about a connection, or empty */
};

/* Blocks until Kafka answers and has the topics. Close the writer also after a failure. */
int job_writer_open(struct job_writer *writer, const struct settings *settings,
                    const struct poll_set *poll_set, struct error *error);
void job_writer_close(struct job_writer *writer);

/* Returns what a transport's `send` does. */
int job_writer_send(struct job_writer *writer, const struct outgoing_job *job, const char *correlation,
                    struct problem *problem, struct error *error);

/* Reads delivery reports. Returns true with a job that Kafka has refused for good. */
bool job_writer_poll(struct job_writer *writer, struct transport_listener *listener,
                     struct incoming_result *incoming);
