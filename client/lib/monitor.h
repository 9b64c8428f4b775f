/*
 * A thread that keeps asking Kafka about the topics that results come to. That shows whether Kafka still
 * answers, which librdkafka would hide behind its retries, and whether partitions were added. It is a thread
 * because librdkafka has only a blocking call for the question.
 */
#pragma once

#include "client/lib/doorbell.h"
#include "common/kafka/kafka.h"

enum {
    MAX_WATCHED_TOPICS = 256, /* each costs a request a second */
};

struct monitor;

/* Rings `doorbell` after each round of questions. */
int monitor_new(rd_kafka_t *kafka, const struct doorbell *doorbell, int64_t patience_ms,
                struct monitor **monitor, struct error *error);
void monitor_destroy(struct monitor *monitor);

/*
 * Asks about a topic now, for up to `timeout_ms`, and from then on in every round. A topic that does not
 * exist has no partitions, and is never created. Topics are numbered from 0, in the order that they were
 * added.
 */
rd_kafka_resp_err_t monitor_add_topic(struct monitor *monitor, const char *name, int timeout_ms);

/* The same without the question, for a topic that was just asked about. */
rd_kafka_resp_err_t monitor_add_known_topic(struct monitor *monitor, const char *name, int partition_count);

/* Has the thread call `task` after the next round that Kafka answers, with the time that a question may take.
 */
typedef void monitor_task(void *context, int timeout_ms);
void monitor_run_once(struct monitor *monitor, monitor_task *task, void *context);

int monitor_partition_count(const struct monitor *monitor, size_t topic);

/* Time as the monitor counts it, in rounds. It stands still while the process is suspended. */
int64_t monitor_now_ms(const struct monitor *monitor);
int64_t monitor_last_answer_ms(const struct monitor *monitor);
