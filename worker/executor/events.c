/*
 * A writer's rate is a token bucket: it gains `event-bytes-per-second`, and saves up at most one second's
 * worth. As much output again may wait. A write after a pause goes out at once, and those that follow are
 * joined.
 *
 * A lossless writer has no rate and drops nothing. Its output waits in a queue while the sink is full, so
 * that a slow reader never slows the program, whose time is limited.
 */
#include "worker/executor/events.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "worker/executor/output_queue.h"
#include "worker/executor/pending_output.h"

#include <sys/param.h>

enum {
    JOIN_MS = 20,
    EVENT_COST_BYTES = 256, /* bounds the number of events too */
    LEAST_WAITING_BYTES = 2 * MAX_CHUNK_BYTES,
    MAX_WAITING_BYTES = 32 << 20, /* of all writers; above it, each keeps only the least */
    /* Making events takes longer than reading output, so a turn must leave the event loop time to read. */
    LOSSLESS_TURN_MS = 4,
    FLOOD_BYTES = 256 << 10, /* after so much output, a turn makes only one event */
    DRAINING_REST_MS = 2,
    LOSSLESS_TIMEOUT_MS = 60000,
};

struct event_writer {
    struct events *events;
    struct buffer origin;
    struct event_record envelope; /* owned */
    bool is_live;
    int64_t seq;

    struct pending_output pending;
    size_t counted_bytes; /* its part of the `waiting_bytes` of all writers */
    double rate, credit, credited_at_ms;
    struct trigger *due;
    bool is_joining;

    int64_t lossless_bytes; /* of each stream; -1 unless the writer is lossless */
    int64_t room[EVENT_STREAM_COUNT];
    struct output_queue queue;
    size_t added_bytes;  /* since the last turn */
    double last_room_ms; /* when the sink last had room */
    loop_fn *drained;
    void *drained_context;
};

static bool has_room(const struct events *events)
{
    return !events->sink.has_room || events->sink.has_room(events->context);
}

static void publish(const struct events *events, struct event_record record, const struct buffer *text)
{
    alloc_require(!text->failed);
    record.value = buffer_slice(text);
    if (events->sink.publish)
        events->sink.publish(events->context, &record);
}

static void count_waiting(struct event_writer *writer)
{
    writer->events->waiting_bytes += writer->pending.bytes - writer->counted_bytes;
    writer->counted_bytes = writer->pending.bytes;
}

static void send_oldest(struct event_writer *writer)
{
    CLEANUP(output_chunk_destroy_at) struct output_chunk *chunk = pending_output_take(&writer->pending);
    struct output_piece piece = {chunk->stream, chunk->offset, chunk->dropped_before,
                                 buffer_slice(&chunk->bytes)};
    AUTO_BUFFER struct buffer text = {0};
    event_render_output(&text, buffer_slice(&writer->origin), writer->seq++, &piece);
    publish(writer->events, writer->envelope, &text);
    writer->credit -= (double)(piece.bytes.size + EVENT_COST_BYTES);
}

static void send_within_rate(struct event_writer *writer)
{
    double now_ms = clock_monotonic_ms();
    writer->credit =
        MIN(writer->credit + (now_ms - writer->credited_at_ms) * writer->rate / 1e3, writer->rate);
    writer->credited_at_ms = now_ms;
    while (writer->pending.oldest && writer->credit > 0 && has_room(writer->events))
        send_oldest(writer);
    count_waiting(writer);
}

static bool is_lossless(const struct event_writer *writer)
{
    return writer->lossless_bytes >= 0;
}

static bool has_waiting_output(const struct event_writer *writer)
{
    return writer->pending.oldest || !output_queue_is_empty(&writer->queue);
}

/* Takes no more output, so that what is sent has no gap. The result's sizes show that some is missing. */
static void cut_short(struct event_writer *writer, const char *reason)
{
    log_warning("cutting a job's live output short: %s", reason);
    memset(writer->room, 0, sizeof writer->room);
}

static void abandon_queue(struct event_writer *writer, const char *reason)
{
    cut_short(writer, reason);
    output_queue_release(&writer->queue);
}

/* The oldest chunk is complete once there is another behind it. */
static void refill_from_queue(struct event_writer *writer)
{
    while (writer->pending.chunks < 2 && !output_queue_is_empty(&writer->queue)) {
        enum event_stream stream;
        struct slice bytes;
        struct error error;
        if (output_queue_take(&writer->queue, &stream, &bytes, &error) < 0)
            abandon_queue(writer, error.message);
        else
            pending_output_add(&writer->pending, stream, bytes);
    }
}

static void send_from_queue(struct event_writer *writer)
{
    bool is_flooded = TAKE_AND_LEAVE(writer->added_bytes, 0) >= FLOOD_BYTES;
    double until_ms = clock_monotonic_ms() + LOSSLESS_TURN_MS;
    while (has_room(writer->events) && (writer->last_room_ms = clock_monotonic_ms()) < until_ms) {
        refill_from_queue(writer);
        if (!writer->pending.oldest)
            break;
        send_oldest(writer);
        if (is_flooded)
            break;
    }
    count_waiting(writer);
}

static bool has_timed_out(const struct event_writer *writer)
{
    return !writer->events->sink.never_times_out &&
           clock_monotonic_ms() - writer->last_room_ms > LOSSLESS_TIMEOUT_MS;
}

static void on_due(void *context)
{
    struct event_writer *writer = context;
    writer->is_joining = has_waiting_output(writer);
    double began_ms = clock_monotonic_ms();
    (is_lossless(writer) ? send_from_queue : send_within_rate)(writer);
    /* The event loop counts a delay from when it last woke, which was before the sending. */
    int64_t sending_ms = (int64_t)(clock_monotonic_ms() - began_ms);
    if (writer->is_joining)
        trigger_after(writer->due, sending_ms + (writer->drained ? DRAINING_REST_MS : JOIN_MS));
    if (writer->drained && has_timed_out(writer))
        abandon_queue(writer, "Kafka takes no events");
    if (writer->drained && output_queue_is_empty(&writer->queue))
        TAKE_AND_LEAVE(writer->drained, NULL)(writer->drained_context);
}

static void add_to_queue(struct event_writer *writer, enum event_stream stream, struct slice bytes)
{
    struct error error;
    bytes.size = MIN(bytes.size, (size_t)writer->room[stream]);
    if (bytes.size == 0)
        return;
    writer->room[stream] -= (int64_t)bytes.size;
    writer->added_bytes += bytes.size;
    if (output_queue_add(&writer->queue, stream, bytes, &error) < 0)
        cut_short(writer, error.message);
    if (!writer->is_joining)
        on_due(writer);
}

static size_t most_waiting(const struct event_writer *writer)
{
    return writer->events->waiting_bytes > MAX_WAITING_BYTES ? LEAST_WAITING_BYTES
                                                             : MAX((size_t)writer->rate, LEAST_WAITING_BYTES);
}

void event_writer_add(struct event_writer *writer, enum event_stream stream, struct slice bytes)
{
    if (!writer || !writer->is_live)
        return;
    if (is_lossless(writer)) {
        add_to_queue(writer, stream, bytes);
        return;
    }
    pending_output_add(&writer->pending, stream, bytes);
    if (!writer->is_joining)
        on_due(writer);
    else if (writer->pending.bytes > most_waiting(writer))
        send_within_rate(writer);
    pending_output_trim(&writer->pending, stream, most_waiting(writer));
    count_waiting(writer);
}

int64_t event_writer_lossless_bytes(const struct event_writer *writer)
{
    return writer ? writer->lossless_bytes : -1;
}

bool event_writer_drain(struct event_writer *writer, loop_fn *drained, void *context)
{
    if (!writer || !is_lossless(writer))
        return false;
    writer->last_room_ms = clock_monotonic_ms();
    send_from_queue(writer);
    if (output_queue_is_empty(&writer->queue))
        return false;
    writer->drained = drained;
    writer->drained_context = context;
    return true;
}

static int64_t lossless_bytes_of(const struct settings *settings, const struct job *job)
{
    if (!json_is_string(job_field(job, "live_output")))
        return -1;
    int64_t chosen = job->limits.of[LIMIT_OUTPUT_BYTES], most = settings->max_live_output_mib << 20;
    return chosen == LIMIT_UNSET ? most : MIN(chosen, most);
}

struct event_writer *event_writer_new(struct events *events, const struct job *job,
                                      const struct assignment *assignment, const char *process)
{
    int64_t lossless_bytes = lossless_bytes_of(events->settings, job);
    bool is_live = lossless_bytes >= 0 || job_is_true(job, "live_output");
    if (!is_live && (!process || events->sink.only_live))
        return NULL;

    struct event_writer *writer = NEW(struct event_writer);
    *writer = (struct event_writer){
        .events = events,
        .envelope = {.key = alloc_slice(job->session.data ? job->session : job->id),
                     .id = alloc_slice(job->id),
                     .batch = alloc_slice(job->batch),
                     .traceparent = alloc_slice(assignment->traceparent),
                     .correlation = alloc_slice(assignment->correlation)},
        .is_live = is_live,
        .rate = (double)events->settings->event_bytes_per_second,
        .credit = (double)events->settings->event_bytes_per_second,
        .credited_at_ms = clock_monotonic_ms(),
        .due = trigger_new(events->base, on_due, writer),
        .lossless_bytes = lossless_bytes,
        .room = {lossless_bytes, lossless_bytes},
        .queue.budget = events->spool_budget,
    };
    event_describe_origin(&writer->origin, job, assignment->attempt, events->settings->id, process);
    alloc_require(!writer->origin.failed);
    return writer;
}

/* Sends all that waits. If the sink is full, a writer that may drop output sends only the end of it. */
static void send_the_rest(struct event_writer *writer)
{
    if (is_lossless(writer))
        send_from_queue(writer);
    else if (!has_room(writer->events))
        pending_output_trim(&writer->pending, EVENT_STDOUT, LEAST_WAITING_BYTES);
    pending_output_finish(&writer->pending);
    while (writer->pending.oldest)
        send_oldest(writer);
    count_waiting(writer);
}

int64_t event_writer_close(struct event_writer *writer)
{
    if (!writer)
        return 0;
    send_the_rest(writer);
    int64_t count = writer->seq;
    const struct event_record *envelope = &writer->envelope;
    const struct slice owned[] = {envelope->key, envelope->id, envelope->batch, envelope->traceparent,
                                  envelope->correlation};
    for (size_t i = 0; i < LENGTH_OF(owned); i++)
        free((char *)owned[i].data);
    trigger_destroy(writer->due);
    pending_output_release(&writer->pending);
    output_queue_release(&writer->queue);
    buffer_release(&writer->origin);
    free(writer);
    return count;
}

void event_writer_exit(struct event_writer *writer, int exit_code, int signal)
{
    if (!writer)
        return;
    send_the_rest(writer);
    AUTO_BUFFER struct buffer text = {0};
    event_render_exit(&text, buffer_slice(&writer->origin), writer->seq++, exit_code, signal);
    publish(writer->events, writer->envelope, &text);
    event_writer_close(writer);
}

void events_publish_session(const struct events *events, const json_t *description, enum refusal end)
{
    AUTO_BUFFER struct buffer text = {0};
    event_render_session(&text, description, end);
    publish(events, (struct event_record){.key = json_slice(json_member(description, "session"))}, &text);
}
