#include "dispatcher/partition/reader.h"

#include "common/log/log.h"
#include "dispatcher/partition/pass.h"

#include <sys/param.h>

enum {
    /* With so much left to scan, the group's consumer would keep filling its queue and waiting. */
    CATCH_UP_RECORDS = 512,
    CATCH_UP_BYTES = 1 << 20,
    MAX_TICKS_UNFETCHED = 5, /* doubled by each replacement of the consumer that has not helped */
    MAX_DOUBLINGS = 6,
};

void reader_close_backlog(struct partition *partition)
{
    struct backlog_reading *backlog = &partition->backlog;
    if (backlog->consumer) {
        record_stream_stop(&backlog->stream);
        backlog_consumer_release(TAKE_PTR(backlog->consumer));
    }
    backlog->has_goal = backlog->is_catching_up = false;
    backlog->ticks_unfetched = 0;
}

static void forget_flows(struct partition *partition)
{
    reader_close_backlog(partition);
    flow_table_release(&partition->flows);
    partition->state = (struct partition_state){0};
    partition->deleted = (struct offset_range){0};
}

void reader_restart(struct partition *partition, int64_t offset)
{
    forget_flows(partition);
    partition->is_verified = false;
    if (partition->tail.position != offset || partition->tail.has_moved)
        record_stream_seek(&partition->tail, offset);
}

/* The tail stream. */

/* The old topic's jobs still run, but they leave this partition's window. */
static void start_new_topic(struct partition *partition, int64_t offset)
{
    forget_flows(partition);
    read_ahead_release(&partition->ahead);
    partition->filters = (struct filter_state){0};
    partition->tail.position = partition->flows.scanned = MIN(partition->tail.position, offset);
    partition->flows.unsure_below = partition->offsets.unsure_below;
    offsets_note_read(&partition->offsets, offset);
    partition->unreadable.added = 0;
    admission_batch_release(&partition->batch);
    partition->batch.starts_new_topic = true;
}

/*
 * Handles an entry below the scanned offset, and returns whether to look at the next one. The first such
 * record after a takeover shows whether Redis's state is about this topic.
 */
static bool pass_scanned_entry(struct partition *partition, const struct stream_entry *entry)
{
    struct record_stream *tail = &partition->tail;
    struct offset_range bounds;
    if (entry->kind == ENTRY_RECORD && partition->backlog.is_catching_up)
        return false;
    if (entry->message && pass_finds_new_topic(partition, entry)) {
        if (partition->batch.jobs > 0)
            return false;
        start_new_topic(partition, entry->offset);
    } else if (entry->kind == ENTRY_RECORD && record_stream_find_bounds(tail, &bounds) &&
               bounds.to >= partition->flows.scanned) {
        partition->is_verified = true;
        record_stream_seek(tail, partition->flows.scanned);
    } else {
        record_stream_take(tail);
    }
    return true;
}

static bool is_far_behind(const struct partition *partition)
{
    struct offset_range bounds;
    if (partition->is_at_end || !partition->tail.has_fetched ||
        !record_stream_find_bounds(&partition->tail, &bounds))
        return false;
    int64_t left = bounds.to - partition->flows.scanned;
    return left >= CATCH_UP_RECORDS || left * partition->last_record_size >= CATCH_UP_BYTES;
}

static bool always(UNUSED const struct partition *partition)
{
    return true;
}

static void read_tail(struct partition *partition)
{
    struct record_stream *tail = &partition->tail;
    for (const struct stream_entry *entry; (entry = pass_peek(partition, tail));) {
        if (entry->offset < partition->flows.scanned) {
            if (!pass_scanned_entry(partition, entry))
                return;
            continue;
        }
        partition->is_verified = true;
        if (pass_run(partition, tail, partition->flows.scanned, always) == PASS_WAITS)
            break;
    }
    if (partition->is_verified && !record_stream_peek(tail) && !partition->backlog.cannot_open &&
        is_far_behind(partition))
        partition->backlog.is_catching_up = true;
}

/* The backlog stream. */

/* Returns where the goal reads on, or NO_OFFSET if it is met. */
static int64_t offset_of_goal(const struct partition *partition)
{
    const struct backlog_reading *backlog = &partition->backlog;
    if (backlog->goal == GOAL_CATCH_UP)
        return backlog->is_catching_up ? partition->flows.scanned : NO_OFFSET;
    if (backlog->goal == GOAL_REFILL)
        return flow_table_resume_point(&partition->flows, &backlog->refilled);
    return read_ahead_resume_point(&partition->ahead, &partition->filters, &partition->flows);
}

static bool is_goal_unmet(const struct partition *partition)
{
    return offset_of_goal(partition) != NO_OFFSET;
}

static bool choose_next_goal(struct partition *partition)
{
    struct backlog_reading *backlog = &partition->backlog;
    for (int tried = 0; tried < GOAL_COUNT; tried++) {
        backlog->goal = (backlog->goal + 1) % GOAL_COUNT;
        if (backlog->goal == GOAL_REFILL) {
            const struct flow *flow = flow_table_choose_flow(&partition->flows);
            backlog->refilled = flow ? flow->key : (struct flow_key){0};
        }
        if (is_goal_unmet(partition))
            return true;
    }
    return false;
}

static bool open_backlog(struct partition *partition, int64_t offset)
{
    struct partition_context *context = partition->context;
    struct backlog_reading *backlog = &partition->backlog;
    if (!backlog->cannot_open)
        backlog->consumer = backlog_consumer_acquire(&context->backlog_consumer, context->settings);
    backlog->cannot_open = !backlog->consumer;
    if (backlog->consumer)
        record_stream_start(&backlog->stream, backlog->consumer->kafka, partition->topic_name, offset);
    else
        backlog->is_catching_up = false;
    return backlog->consumer;
}

/* Returns whether there is a goal, and the stream is on its way there. */
static bool steer_backlog(struct partition *partition)
{
    struct backlog_reading *backlog = &partition->backlog;
    struct record_stream *stream = &backlog->stream;
    bool is_fetch_used_up = backlog->consumer && stream->has_moved && !record_stream_peek(stream);
    if (!backlog->has_goal || is_fetch_used_up || !is_goal_unmet(partition))
        backlog->has_goal = choose_next_goal(partition);
    if (!backlog->has_goal)
        return false;
    int64_t offset = offset_of_goal(partition);
    if (!backlog->consumer)
        return open_backlog(partition, offset);
    /* A seek to where the stream is makes librdkafka fetch at once. By itself it would rest for a second. */
    if (is_fetch_used_up || offset < stream->position ||
        offset > stream->position + record_stream_count_fetched(stream))
        record_stream_seek(stream, offset);
    return true;
}

/* Returns whether another pass may find more to do at once. */
static bool run_backlog_pass(struct partition *partition)
{
    struct backlog_reading *backlog = &partition->backlog;
    struct record_stream *stream = &backlog->stream;
    if (backlog->goal == GOAL_READ_AHEAD) {
        if (partition->batch.jobs == 0)
            pass_read_ahead(partition, stream);
        return partition->batch.jobs == 0 && stream->has_moved && !record_stream_peek(stream);
    }
    enum pass_end end = pass_run(partition, stream, stream->position, is_goal_unmet);
    struct offset_range bounds;
    bool has_caught_up = end == PASS_AT_END || partition->flows.is_scan_stalled ||
                         (stream->has_moved && record_stream_find_bounds(stream, &bounds) &&
                          partition->flows.scanned >= bounds.to);
    if (has_caught_up && TAKE_AND_LEAVE(backlog->is_catching_up, false))
        trigger_after(partition->context->pump_all, 0); /* for the tail stream to take over */
    if (end == PASS_WENT_BACK)
        record_stream_seek(stream, stream->position);
    return end != PASS_WAITS || (stream->has_moved && !record_stream_peek(stream));
}

static void read_backlog(struct partition *partition)
{
    while (partition->is_verified && pass_has_room(partition) && steer_backlog(partition) &&
           run_backlog_pass(partition))
        continue;
}

void reader_fill_batch(struct partition *partition)
{
    bool backlog_goes_first = TAKE_AND_LEAVE(partition->backlog.goes_first, !partition->backlog.goes_first);
    if (backlog_goes_first)
        read_backlog(partition);
    read_tail(partition);
    if (!backlog_goes_first || partition->backlog.is_catching_up || !partition->backlog.has_goal)
        read_backlog(partition);
}

struct record_stream *reader_find_blocked(struct partition *partition)
{
    struct backlog_reading *backlog = &partition->backlog;
    if (backlog->consumer && backlog->has_goal && record_stream_is_blocked(&backlog->stream))
        return &backlog->stream;
    return record_stream_is_blocked(&partition->tail) ? &partition->tail : NULL;
}

static bool is_near_end(const struct record_stream *stream)
{
    struct offset_range bounds;
    return record_stream_find_bounds(stream, &bounds) &&
           stream->position + BACKLOG_QUEUE_ENTRIES >= bounds.to;
}

/* consumer.c says why a consumer can stop fetching for good. */
void reader_tend_backlog(struct partition *partition)
{
    struct backlog_reading *backlog = &partition->backlog;
    backlog->cannot_open = false;
    if (!backlog->consumer)
        return;
    struct record_stream *stream = &backlog->stream;
    bool is_empty = !record_stream_peek(stream);
    bool has_fetched =
        TAKE_AND_LEAVE(backlog->entries_at_tick, stream->fetched_entries) < stream->fetched_entries;
    bool is_unfetched = backlog->has_goal && is_empty && !has_fetched &&
                        broker_is_worth_asking(partition->context->member->broker);
    backlog->ticks_unfetched = is_unfetched ? backlog->ticks_unfetched + 1 : 0;
    if (has_fetched)
        backlog->futile_replacements = 0;
    if (backlog->ticks_unfetched > (unsigned)MAX_TICKS_UNFETCHED
                                       << MIN(backlog->futile_replacements, MAX_DOUBLINGS)) {
        log_warning("replacing the consumer for backlogs: it fetches nothing of %s, although Kafka answers",
                    partition->name);
        backlog->futile_replacements++;
        backlog_consumer_retire(backlog->consumer);
        reader_close_backlog(partition);
    } else if (!backlog->has_goal &&
               (is_empty || is_near_end(stream) || TAILQ_EMPTY(&partition->flows.deferred))) {
        /* At the end, librdkafka would go on polling the broker. */
        reader_close_backlog(partition);
    }
}
