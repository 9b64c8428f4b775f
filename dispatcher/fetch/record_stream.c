#include "dispatcher/fetch/record_stream.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "dispatcher/fetch/decompression.h"

#include <sys/param.h>

enum {
    FAILURES_BEFORE_PROBE = 3, /* a batch that was only left to a later fetch fails once */
};

void unreadable_batches_add(struct unreadable_batches *batches, struct offset_range range)
{
    batches->ranges[batches->added++ % MAX_UNREADABLE_BATCHES] = range;
    batches->added_at_ms = clock_monotonic_ms();
}

/* Returns the end of the unreadable batch that has the offset, or else the offset. */
static int64_t first_readable_from(const struct unreadable_batches *batches, int64_t offset)
{
    for (size_t i = 0; i < MIN(batches->added, MAX_UNREADABLE_BATCHES); i++)
        if (batches->ranges[i].from <= offset && offset < batches->ranges[i].to)
            return batches->ranges[i].to;
    return offset;
}

static void drop_head(struct record_stream *stream)
{
    if (stream->head.message)
        rd_kafka_message_destroy(stream->head.message);
    stream->head = (struct stream_entry){0};
}

void record_stream_close(struct record_stream *stream)
{
    drop_head(stream);
    if (stream->queue) {
        kafka_queue_notify(stream->queue, -1);
        rd_kafka_queue_destroy(TAKE_PTR(stream->queue));
        rd_kafka_topic_destroy(TAKE_PTR(stream->topic));
    }
}

void record_stream_open(struct record_stream *stream, rd_kafka_t *kafka, const char *topic)
{
    record_stream_close(stream);
    stream->kafka = kafka;
    stream->topic = alloc_checked(rd_kafka_topic_new(kafka, topic, NULL));
    stream->queue = alloc_checked(rd_kafka_queue_get_partition(kafka, topic, stream->index));
    rd_kafka_queue_forward(stream->queue, NULL);
    kafka_queue_notify(stream->queue, stream->wake_fd);
}

/* Returns the offset to fetch from. */
static int64_t move_to(struct record_stream *stream, int64_t offset)
{
    drop_head(stream);
    fetch_times_note_seek(&stream->fetch_times);
    stream->position = offset;
    stream->unreadable_to = first_readable_from(stream->unreadable, offset);
    stream->failures = 0;
    stream->has_moved = false;
    return stream->unreadable_to;
}

void record_stream_start(struct record_stream *stream, rd_kafka_t *kafka, const char *topic, int64_t offset)
{
    record_stream_open(stream, kafka, topic);
    rd_kafka_consume_start(stream->topic, stream->index, move_to(stream, offset));
    stream->can_seek = stream->has_sought = true;
    stream->has_fetched = false;
}

void record_stream_stop(struct record_stream *stream)
{
    drop_head(stream);
    rd_kafka_consume_stop(stream->topic, stream->index);
    record_stream_close(stream);
}

void record_stream_seek(struct record_stream *stream, int64_t offset)
{
    int64_t fetch_from = move_to(stream, offset);
    if (!stream->can_seek)
        return;
    rd_kafka_seek(stream->topic, stream->index, fetch_from, 0);
    stream->has_sought = true;
    stream->has_fetched = false;
}

static void note_failure(struct record_stream *stream, int64_t offset)
{
    int64_t next = MAX(offset, stream->position);
    if (first_readable_from(stream->unreadable, next) > next) {
        record_stream_seek(stream, next);
        return;
    }
    stream->failures = stream->failed_at == offset ? stream->failures + 1 : 1;
    stream->failed_at = offset;
}

/* Returns what the message is as an entry. */
static enum stream_entry_kind examine(struct record_stream *stream, const rd_kafka_message_t *message)
{
    bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (message->err && !is_end && !decompression_has_failed(message->err)) {
        stream->has_fetched |= message->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
        log_warning("cannot read %s: %s", stream->name, rd_kafka_message_errstr(message));
        return ENTRY_NONE;
    }
    stream->can_seek = true;
    /* librdkafka chooses its first offset by itself, and may go by a deleted topic's commit or start. */
    if (!stream->has_fetched && !stream->has_sought && message->offset > stream->position) {
        record_stream_seek(stream, stream->position);
        return ENTRY_NONE;
    }
    stream->has_fetched = true;
    stream->fetched_entries++;
    if (message->err && !is_end) {
        note_failure(stream, message->offset);
        return ENTRY_NONE;
    }
    stream->failures = 0;
    return is_end ? ENTRY_END : ENTRY_RECORD;
}

/* Returns false if the queue is empty. */
static bool consume(struct record_stream *stream)
{
    double now_ms = clock_monotonic_ms();
    rd_kafka_message_t *message = rd_kafka_consume_queue(stream->queue, 0);
    if (!message) {
        fetch_times_note_empty(&stream->fetch_times, now_ms);
        return false;
    }
    fetch_times_note_entry(&stream->fetch_times, rd_kafka_queue_length(stream->queue), clock_monotonic_ms());
    enum stream_entry_kind kind = examine(stream, message);
    stream->head = (struct stream_entry){.kind = kind, .offset = message->offset};
    if (kind != ENTRY_RECORD) {
        rd_kafka_message_destroy(message);
        return true;
    }
    stream->head.message = message;
    stream->head.validating_round_ms =
        validation_earliest_round(stream->validation, &stream->fetch_times, now_ms);
    return true;
}

const struct stream_entry *record_stream_peek(struct record_stream *stream)
{
    while (stream->head.kind == ENTRY_NONE) {
        if (stream->position < stream->unreadable_to)
            stream->head =
                (struct stream_entry){ENTRY_RECORD, stream->position, NULL, stream->unreadable->added_at_ms};
        else if (!consume(stream))
            return NULL;
    }
    return &stream->head;
}

void record_stream_take(struct record_stream *stream)
{
    const struct stream_entry *head = &stream->head;
    if (head->message)
        validation_note_passed(stream->validation, &stream->fetch_times);
    if (head->offset < stream->position)
        stream->unreadable_to = 0;
    stream->has_moved |= head->kind == ENTRY_RECORD;
    /* An end can lie below the position for a moment, while a new leader catches up. */
    stream->position = head->kind == ENTRY_RECORD ? head->offset + 1 : MAX(stream->position, head->offset);
    drop_head(stream);
}

int64_t record_stream_count_fetched(const struct record_stream *stream)
{
    int64_t queued = stream->has_fetched ? (int64_t)rd_kafka_queue_length(stream->queue) : 0;
    return queued + (stream->head.kind != ENTRY_NONE) + MAX(stream->unreadable_to - stream->position, 0);
}

bool record_stream_is_blocked(const struct record_stream *stream)
{
    return stream->failures >= FAILURES_BEFORE_PROBE;
}

bool record_stream_find_bounds(const struct record_stream *stream, struct offset_range *bounds)
{
    return !rd_kafka_get_watermark_offsets(stream->kafka, rd_kafka_topic_name(stream->topic), stream->index,
                                           &bounds->from, &bounds->to);
}
