/*
 * A thread that keeps requesting the metadata of the result topics. That shows whether Kafka still answers,
 * which librdkafka's retries would hide, and whether partitions were added. It is a thread because the
 * request blocks.
 */
#pragma once

#include "client/lib/transport/poll_set.h"
#include "common/kafka/kafka.h"

enum {
    MAX_WATCHED_TOPICS = 256, /* each costs a request a second */
};

struct topic_watch;

/* Wakes `poll_set` after each round of requests. */
int topic_watch_new(rd_kafka_t *kafka, const struct poll_set *poll_set, int64_t timeout_ms,
                    struct topic_watch **watch, struct error *error);
void topic_watch_destroy(struct topic_watch *watch);

/*
 * Adds a topic to every round. If `partition_count` is negative, it is requested now, for up to `timeout_ms`.
 * A missing topic has no partitions, and is never created. Topics are numbered from 0, in the order added.
 */
rd_kafka_resp_err_t topic_watch_add(struct topic_watch *watch, const char *name, int partition_count,
                                    int timeout_ms);

/* The thread calls `task` after the next round that Kafka answers, with the timeout of one request. */
typedef void topic_watch_task(void *context, int timeout_ms);
void topic_watch_run_once(struct topic_watch *watch, topic_watch_task *task, void *context);

int topic_watch_partition_count(const struct topic_watch *watch, size_t topic);

/* The watch's clock advances once a round, and stands still while the process is suspended. */
int64_t topic_watch_now_ms(const struct topic_watch *watch);
int64_t topic_watch_last_answer_ms(const struct topic_watch *watch);
