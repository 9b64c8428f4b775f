/*
 * One partition's records in order, from a queue of its own in librdkafka. While nothing is taken from that
 * queue, librdkafka soon stops fetching. Unlike pausing, that drops nothing, and resumes without a fetch.
 */
#pragma once

#include "common/kafka/kafka.h"
#include "dispatcher/fetch/fetch_validation.h"

enum {
    MAX_UNREADABLE_BATCHES = 64,
};

/* The latest Kafka batches that were found never to decompress. Zeroed is empty. */
struct unreadable_batches {
    struct offset_range {
        int64_t from, to;
    } ranges[MAX_UNREADABLE_BATCHES];
    size_t added;
    double added_at_ms;
};

void unreadable_batches_add(struct unreadable_batches *batches, struct offset_range range);

struct stream_entry {
    enum stream_entry_kind {
        ENTRY_NONE,
        ENTRY_RECORD,
        ENTRY_END, /* the partition has no record below `offset` that the stream has not given */
    } kind;
    int64_t offset;
    rd_kafka_message_t *message; /* of a record; NULL if it is in an unreadable batch */
    double validating_round_ms;  /* a commit round from this time on shows that the record can be trusted */
};

struct record_stream {
    /* Set these before record_stream_open(). */
    const char *name; /* for the log */
    int32_t index;
    struct topic_validation *validation;
    const struct unreadable_batches *unreadable;
    int wake_fd;

    rd_kafka_t *kafka;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;

    int64_t position; /* each record since the last seek has been taken, up to here */
    struct stream_entry head;
    int64_t unreadable_to;
    struct fetch_times fetch_times;
    bool can_seek;    /* librdkafka ignores a seek until it has begun to fetch */
    bool has_sought;  /* so the consumer's offset is not librdkafka's own choice */
    bool has_fetched; /* anything, if only the end, since it was opened or last sought */
    bool has_moved;   /* a record has been taken since then */
    uint64_t fetched_entries;
    int failures; /* in a row, to decompress the batch at `failed_at` */
    int64_t failed_at;
};

/* For a partition of the group's consumer, before rd_kafka_assign(). A second call finds its new queue. */
void record_stream_open(struct record_stream *stream, rd_kafka_t *kafka, const char *topic);

/* For a consumer without a group. */
void record_stream_start(struct record_stream *stream, rd_kafka_t *kafka, const char *topic, int64_t offset);
void record_stream_stop(struct record_stream *stream);

/* Accepts a stream that is not open. */
void record_stream_close(struct record_stream *stream);

/* Does not block. Whatever was fetched before the seek is never delivered. */
void record_stream_seek(struct record_stream *stream, int64_t offset);

/* Returns the next entry, or NULL if none has been fetched. It stays the next until it is taken. */
const struct stream_entry *record_stream_peek(struct record_stream *stream);
void record_stream_take(struct record_stream *stream);

/* How many entries have been fetched and not taken. */
int64_t record_stream_count_fetched(const struct record_stream *stream);

/* Whether the stream gets no further than the batch at `failed_at`, which it does not decompress. */
bool record_stream_is_blocked(const struct record_stream *stream);

/* Where the partition started and ended at the last fetch. */
bool record_stream_find_bounds(const struct record_stream *stream, struct offset_range *bounds);
