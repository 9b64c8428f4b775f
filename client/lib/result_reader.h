/*
 * Reads the topics that results and events come to, from the moment that each is first followed. It joins no
 * consumer group, so it starts in a few round trips and leaves nothing on the broker.
 */
#pragma once

#include "client/lib/monitor.h"

#include <jansson.h>

struct result_reader;

/* Its questions go through `producer`, where no fetch that is waiting for records holds them up. */
int result_reader_new(const struct settings *settings, rd_kafka_t *producer, struct monitor *monitor,
                      const struct doorbell *doorbell, struct result_reader **reader, struct error *error);
void result_reader_destroy(struct result_reader *reader);

struct known_topic {
    const char *name;
    int partition_count;
};

/* As result_reader_follow(), for the first topics: all in one round trip. */
int result_reader_start(struct result_reader *reader, const struct known_topic *topics, size_t count,
                        int timeout_ms, struct error *error);

/*
 * Once this returns 0, every record that is added to the topic will be read, even if the topic or the
 * partition is made later. Blocks, unless it follows the topic already. -EACCES if Kafka forbids reading it,
 * and -EMFILE past MAX_WATCHED_TOPICS.
 */
int result_reader_follow(struct result_reader *reader, const char *name, int timeout_ms, struct error *error);

/* Returns 1 with a record, which the caller destroys, or 0 if there is none for now. */
int result_reader_next(struct result_reader *reader, rd_kafka_message_t **record, struct error *error);

/* An object with an empty object for each topic that it follows, or NULL. The next two take it filled in. */
json_t *result_reader_list_topics(const struct result_reader *reader);

/* How many records that Kafka still has lie between the reader and each topic's "ends", given its "starts".
 */
int64_t result_reader_count_unread(const struct result_reader *reader, const json_t *offsets_by_topic);

/*
 * Goes back to each topic's offsets "since", with a new consumer. librdkafka 2.3 and later keep the leader
 * epoch of a deleted topic, and so can never read the topic that replaces it.
 */
int result_reader_rewind(struct result_reader *reader, const json_t *offsets_by_topic, struct error *error);
