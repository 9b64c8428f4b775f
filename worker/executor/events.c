/*
 * A feed earns `event-bytes-per-second`, and can save up one second's worth. As much again may wait. A write
 * after a quiet spell goes out at once, and those that follow it are joined.
 *
 * A lossless feed earns nothing and drops nothing. Its output waits in a queue for as long as the sink is
 * full, so that a slow reader never slows the program, whose time is limited.
 */
#include "worker/executor/events.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "worker/executor/output_queue.h"
#include "worker/executor/pending_output.h"
#include "worker/executor/task.h"
#include "worker/services/blobs/blobs.h"

#include <sys/param.h>

enum {
    JOIN_MS = 20,
    EVENT_COST_BYTES = 256, /* bounds the number of events too */
    LEAST_WAITING_BYTES = 2 * MAX_CHUNK_BYTES,
    MAX_WAITING_BYTES = 32 << 20, /* of all feeds; past it, each keeps the least */
    /* Making events takes longer than reading output, and must leave the event loop time for the reading. */
    LOSSLESS_TURN_MS = 4,
    FLOOD_BYTES = 256 << 10, /* after so much output, a turn makes only one event */
    DRAINING_REST_MS = 2,
    LOSSLESS_PATIENCE_MS = 60000,
};

struct feed {
    struct events *events;
    struct buffer origin;
    struct event_record envelope; /* owned */
    bool is_live;
    int64_t seq;

    struct pending_output pending;
    size_t counted_bytes; /* its part of the waiting bytes of all */
    double rate, credit, credited_at_ms;
    struct trigger *due;
    bool is_joining;

    int64_t lossless_bytes; /* of each stream; -1 unless it is lossless */
    int64_t room[EVENT_STREAM_COUNT];
    struct output_queue queue;
    size_t added_bytes;  /* since the last turn */
    double last_room_ms; /* when the sink last had room */
    loop_fn *drained;
    void *drained_context;
};

void events_set_sink(struct executor *executor, const struct event_sink *sink, void *context)
{
    executor->events.sink = sink ? *sink : (struct event_sink){0};
    executor->events.context = context;
}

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

static void count_waiting(struct feed *feed)
{
    feed->events->waiting_bytes += feed->pending.bytes - feed->counted_bytes;
    feed->counted_bytes = feed->pending.bytes;
}

static void send_oldest(struct feed *feed)
{
    CLEANUP(chunk_destroy_at) struct chunk *chunk = pending_output_take(&feed->pending);
    struct output_piece piece = {chunk->stream, chunk->offset, chunk->dropped_before,
                                 buffer_slice(&chunk->bytes)};
    AUTO_BUFFER struct buffer text = {0};
    event_render_output(&text, buffer_slice(&feed->origin), feed->seq++, &piece);
    publish(feed->events, feed->envelope, &text);
    feed->credit -= (double)(piece.bytes.size + EVENT_COST_BYTES);
}

static void send_what_is_earned(struct feed *feed)
{
    double now_ms = clock_monotonic_ms();
    feed->credit = MIN(feed->credit + (now_ms - feed->credited_at_ms) * feed->rate / 1e3, feed->rate);
    feed->credited_at_ms = now_ms;
    while (feed->pending.oldest && feed->credit > 0 && has_room(feed->events))
        send_oldest(feed);
    count_waiting(feed);
}

static bool is_lossless(const struct feed *feed)
{
    return feed->lossless_bytes >= 0;
}

static bool has_waiting_output(const struct feed *feed)
{
    return feed->pending.oldest || !output_queue_is_empty(&feed->queue);
}

/* What is sent stays without a hole, and the result's sizes tell the client that it is not all. */
static void cut_short(struct feed *feed, const char *reason)
{
    log_warning("cutting a job's live output short: %s", reason);
    memset(feed->room, 0, sizeof feed->room);
}

static void abandon_queue(struct feed *feed, const char *reason)
{
    cut_short(feed, reason);
    output_queue_release(&feed->queue);
}

/* The oldest chunk is complete once there is another behind it. */
static void refill_from_queue(struct feed *feed)
{
    while (feed->pending.chunks < 2 && !output_queue_is_empty(&feed->queue)) {
        enum event_stream stream;
        struct slice bytes;
        struct error error;
        if (output_queue_take(&feed->queue, &stream, &bytes, &error) < 0)
            abandon_queue(feed, error.message);
        else
            pending_output_add(&feed->pending, stream, bytes);
    }
}

static void send_from_queue(struct feed *feed)
{
    bool is_flooded = TAKE_AND_LEAVE(feed->added_bytes, 0) >= FLOOD_BYTES;
    double until_ms = clock_monotonic_ms() + LOSSLESS_TURN_MS;
    while (has_room(feed->events) && (feed->last_room_ms = clock_monotonic_ms()) < until_ms) {
        refill_from_queue(feed);
        if (!feed->pending.oldest)
            break;
        send_oldest(feed);
        if (is_flooded)
            break;
    }
    count_waiting(feed);
}

static bool has_lost_patience(const struct feed *feed)
{
    return !feed->events->sink.is_patient && clock_monotonic_ms() - feed->last_room_ms > LOSSLESS_PATIENCE_MS;
}

static void on_due(void *context)
{
    struct feed *feed = context;
    feed->is_joining = has_waiting_output(feed);
    double began_ms = clock_monotonic_ms();
    (is_lossless(feed) ? send_from_queue : send_what_is_earned)(feed);
    /* The event loop counts a delay from when it last woke, which was before the sending. */
    int64_t sending_ms = (int64_t)(clock_monotonic_ms() - began_ms);
    if (feed->is_joining)
        trigger_after(feed->due, sending_ms + (feed->drained ? DRAINING_REST_MS : JOIN_MS));
    if (feed->drained && has_lost_patience(feed))
        abandon_queue(feed, "Kafka takes no events");
    if (feed->drained && output_queue_is_empty(&feed->queue))
        TAKE_AND_LEAVE(feed->drained, NULL)(feed->drained_context);
}

static void add_to_queue(struct feed *feed, enum event_stream stream, struct slice bytes)
{
    struct error error;
    bytes.size = MIN(bytes.size, (size_t)feed->room[stream]);
    if (bytes.size == 0)
        return;
    feed->room[stream] -= (int64_t)bytes.size;
    feed->added_bytes += bytes.size;
    if (output_queue_add(&feed->queue, stream, bytes, &error) < 0)
        cut_short(feed, error.message);
    if (!feed->is_joining)
        on_due(feed);
}

static size_t most_waiting(const struct feed *feed)
{
    return feed->events->waiting_bytes > MAX_WAITING_BYTES ? LEAST_WAITING_BYTES
                                                           : MAX((size_t)feed->rate, LEAST_WAITING_BYTES);
}

void events_output(struct feed *feed, enum event_stream stream, struct slice bytes)
{
    if (!feed || !feed->is_live)
        return;
    if (is_lossless(feed)) {
        add_to_queue(feed, stream, bytes);
        return;
    }
    pending_output_add(&feed->pending, stream, bytes);
    if (!feed->is_joining)
        on_due(feed);
    else if (feed->pending.bytes > most_waiting(feed))
        send_what_is_earned(feed);
    pending_output_trim(&feed->pending, stream, most_waiting(feed));
    count_waiting(feed);
}

int64_t events_lossless_bytes(const struct feed *feed)
{
    return feed ? feed->lossless_bytes : -1;
}

bool events_drain(struct feed *feed, loop_fn *drained, void *context)
{
    if (!feed || !is_lossless(feed))
        return false;
    feed->last_room_ms = clock_monotonic_ms();
    send_from_queue(feed);
    if (output_queue_is_empty(&feed->queue))
        return false;
    feed->drained = drained;
    feed->drained_context = context;
    return true;
}

void events_skip(struct feed *feed, enum event_stream stream, uint64_t size)
{
    if (feed && feed->is_live)
        pending_output_skip(&feed->pending, stream, size);
}

static int64_t lossless_bytes_of(const struct task *task)
{
    if (!json_is_string(job_field(&task->job, "live_output")))
        return -1;
    int64_t chosen = task->job.limits.of[LIMIT_OUTPUT_BYTES];
    int64_t most = task->executor->settings->max_live_output_mib << 20;
    return chosen == LIMIT_UNSET ? most : MIN(chosen, most);
}

static struct feed *feed_new(const struct task *task, const char *process)
{
    struct executor *executor = task->executor;
    const struct job *job = &task->job;
    int64_t lossless_bytes = lossless_bytes_of(task);
    bool is_live = lossless_bytes >= 0 || json_is_true(job_field(job, "live_output"));
    if (!is_live && (!process || executor->events.sink.only_live))
        return NULL;
    if (task->session)
        events_session_created(task->session);

    struct feed *feed = NEW(struct feed);
    *feed = (struct feed){
        .events = &executor->events,
        .envelope = {.key = alloc_slice(job->session.data ? job->session : job->id),
                     .id = alloc_slice(job->id),
                     .batch = alloc_slice(job->batch),
                     .traceparent = alloc_slice(task->assignment.traceparent),
                     .correlation = alloc_slice(task->assignment.correlation)},
        .is_live = is_live,
        .rate = (double)executor->settings->event_bytes_per_second,
        .credit = (double)executor->settings->event_bytes_per_second,
        .credited_at_ms = clock_monotonic_ms(),
        .due = trigger_new(executor->base, on_due, feed),
        .lossless_bytes = lossless_bytes,
        .room = {lossless_bytes, lossless_bytes},
        .queue.room = &executor->services.blobs->spool_room,
    };
    event_describe_origin(&feed->origin, job, &task->result, process);
    alloc_require(!feed->origin.failed);
    return feed;
}

struct feed *events_of_task(struct task *task)
{
    if (!task->feed)
        task->feed = feed_new(task, NULL);
    return task->feed;
}

struct feed *events_open_process(const struct task *task, const char *process)
{
    return feed_new(task, process);
}

/* What waits goes now. If the sink is full, a feed that may drop output sends just the end of that. */
static void send_the_rest(struct feed *feed)
{
    if (is_lossless(feed))
        send_from_queue(feed);
    else if (!has_room(feed->events))
        pending_output_trim(&feed->pending, EVENT_STDOUT, LEAST_WAITING_BYTES);
    pending_output_finish(&feed->pending);
    while (feed->pending.oldest)
        send_oldest(feed);
    count_waiting(feed);
}

int64_t events_close(struct feed *feed)
{
    if (!feed)
        return 0;
    send_the_rest(feed);
    int64_t count = feed->seq;
    const struct event_record *envelope = &feed->envelope;
    const struct slice owned[] = {envelope->key, envelope->id, envelope->batch, envelope->traceparent,
                                  envelope->correlation};
    for (size_t i = 0; i < LENGTH_OF(owned); i++)
        free((char *)owned[i].data);
    trigger_destroy(feed->due);
    pending_output_release(&feed->pending);
    output_queue_release(&feed->queue);
    buffer_release(&feed->origin);
    free(feed);
    return count;
}

void events_process_exited(struct feed *feed, int exit_code, int signal)
{
    if (!feed)
        return;
    send_the_rest(feed);
    AUTO_BUFFER struct buffer text = {0};
    event_render_exit(&text, buffer_slice(&feed->origin), feed->seq++, exit_code, signal);
    publish(feed->events, feed->envelope, &text);
    events_close(feed);
}

static void announce(const struct session *session, enum refusal end)
{
    const struct events *events = &session->executor->events;
    if (events->sink.only_live)
        return;
    AUTO_JSON json_t *description = session_describe(session, NULL);
    AUTO_BUFFER struct buffer text = {0};
    event_render_session(&text, description, end);
    publish(events, (struct event_record){.key = json_slice(session->name)}, &text);
}

void events_session_created(struct session *session)
{
    if (!TAKE_AND_LEAVE(session->is_announced, true))
        announce(session, REFUSAL_NONE);
}

void events_session_ended(struct session *session, enum refusal end)
{
    if (session->is_announced && end != REFUSAL_NONE)
        announce(session, end);
}
