/* Reads the topics that results and events come to, from the moment that each is first followed. */
#pragma once

#include "client/lib/kafka/consumer.h"
#include "client/lib/transport/topic_watch.h"

/* Start with the first four members set, and close `consumer` at the end. */
struct result_reader {
    const struct settings *settings;
    rd_kafka_t *producer; /* makes the requests, so that none queues behind a waiting fetch */
    struct topic_watch *watch;
    int event_fd;
    struct topic_consumer consumer; /* its topics are numbered as in the watch */
};

/* Follows the topics from TOPIC_RESULTS to `last`, in one round trip. */
int result_reader_start(struct result_reader *reader, const struct topic_names *topics,
                        const int partition_counts[TOPIC_COUNT], enum topic last, double deadline,
                        struct error *error);

/*
 * After a return of 0, every record that is added to the topic will be read, even if the topic or the
 * partition is made later. Blocks for a new topic. -EACCES if Kafka forbids it, and -EMFILE past
 * MAX_WATCHED_TOPICS.
 */
int result_reader_follow(struct result_reader *reader, const char *name, struct error *error);

/* Returns 1 with a record, which the caller destroys, or 0 if there is none for now. */
int result_reader_next(struct result_reader *reader, rd_kafka_message_t **record, struct error *error);

/* Counts the unread records between each topic's "starts" and its "ends". */
int64_t result_reader_count_unread(const struct result_reader *reader, const json_t *offsets_by_topic);

/* Reconnects, and goes back to each topic's offsets "since". */
int result_reader_rewind(struct result_reader *reader, const json_t *offsets_by_topic, struct error *error);
