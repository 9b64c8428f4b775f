/*
 * Each partition has a queue of its own in librdkafka. While the window is full, nothing is taken from that
 * queue, and librdkafka soon stops fetching. Unlike pausing, that drops nothing, and resumes without a fetch.
 *
 * One batch at a time is on its way to Redis. It is kept until Redis has replied, and sent again if need be.
 */
#include "dispatcher/partition/partition.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"

#include <sys/param.h>

static void open_queue(struct partition *partition)
{
    partition->queue = alloc_checked(
        rd_kafka_queue_get_partition(partition->context->kafka, partition->topic_name, partition->index));
    rd_kafka_queue_forward(partition->queue, NULL);
    kafka_queue_notify(partition->queue, partition->context->wake_fd);
}

struct partition *partition_new(struct partition_context *context, enum topic topic, int32_t index)
{
    struct partition *partition = NEW(struct partition);
    *partition = (struct partition){.context = context,
                                    .topic = topic,
                                    .topic_name = context->member->topics.of[topic],
                                    .index = index,
                                    .serial = ++context->last_serial};
    partition_name_of(context->settings, partition->topic_name, index, partition->name);
    read_ahead_init(&partition->ahead);
    open_queue(partition);
    return partition;
}

static void drop_batch(struct partition *partition)
{
    admission_batch_release(&partition->batch);
    partition->has_batch = false;
    partition->cancels_as_of_ms = AS_OF_NOW;
}

static void drop_unsent(struct partition *partition)
{
    if (partition->held_back)
        rd_kafka_message_destroy(TAKE_PTR(partition->held_back));
    drop_batch(partition);
}

void partition_destroy(struct partition *partition)
{
    drop_unsent(partition);
    read_ahead_release(&partition->ahead);
    rd_kafka_queue_destroy(partition->queue);
    partition->destroyed = true;
    if (!partition->admitting)
        free(partition);
}

void partition_reopen_queue(struct partition *partition, int64_t offset)
{
    rd_kafka_queue_destroy(partition->queue);
    open_queue(partition);
    reader_seek(partition, offset);
}

/* Returns false if the partition was destroyed meanwhile. */
static bool end_call(struct partition *partition)
{
    partition->admitting = false;
    if (!partition->destroyed)
        return true;
    free(partition);
    return false;
}

static void on_end_offsets(void *context, struct resp_array list)
{
    struct partition *partition = context;
    if (!end_call(partition)) {
        resp_release(&list);
    } else if (list.count > 0) {
        partition->batch.end_offsets = list;
        partition_pump(partition);
    }
}

static void on_admitted(void *context, const struct partition_window *window,
                        const struct cancel_filter *added, size_t count)
{
    struct partition *partition = context;
    if (!end_call(partition))
        return;
    if (!window) {
        partition->window_is_stale = true;
        return;
    }
    partition->redis_has_answered = true;
    if (partition->has_batch && !partition->ahead.is_active)
        partition->offsets.position = partition->batch_end;
    partition->offsets.lowest_unfinished = window->lowest_unfinished;
    partition->window = *window;
    partition->ahead.must_restore = false;
    read_ahead_add_filters(&partition->ahead, added, count);
    partition->window_is_stale |= partition->ahead.known < window->filters.latest;
    drop_batch(partition);
    partition_pump(partition);
}

static void on_batch_probed(void *context, int64_t end)
{
    struct partition *partition = context;
    if (!end_call(partition))
        return;
    if (reader_is_blocked(partition) &&
        end > MAX(partition->unreadable.first_offset, partition->offsets.position))
        reader_skip_batch(partition, end);
    partition->unreadable.failures = 0;
    trigger_soon(partition->context->pump_all);
}

static void adopt(struct partition *partition, const struct commit *commit)
{
    partition->offsets = offsets_adopt(commit, redis_generation(partition->context->member->redis));
    partition->adopted = true;
    partition->window = (struct partition_window){.jobs = INT32_MAX};
    partition->window_is_stale = true;
}

/* Rewinds if the topic was deleted, or Redis has lost its data. */
static void recover(struct partition *partition)
{
    const char *generation = redis_generation(partition->context->member->redis);
    if (TAKE_AND_LEAVE(partition->topic_was_deleted, false)) {
        log_warning("the commit of %s is gone, as when a topic is re-created; reading it from the start",
                    partition->name);
        drop_unsent(partition);
        read_ahead_release(&partition->ahead);
        adopt(partition, &(struct commit){.offset = NO_OFFSET});
        partition->deleted_below = 0;
        /* librdkafka would take "the beginning" from the old topic's last fetch. */
        reader_seek(partition, 0);
        trigger_soon(partition->context->commit_wanted);
    } else if (strcmp(partition->offsets.generation, generation) != 0) {
        drop_unsent(partition);
        offsets_change_generation(&partition->offsets, generation);
        partition->window = (struct partition_window){0};
        read_ahead_note_loss(&partition->ahead);
        partition->window_is_stale |= partition->ahead.must_restore;
        /* Before its first record, the consumer is at the position already, and may not be ready to seek. */
        if (partition->has_read)
            reader_seek(partition, partition->offsets.position);
        trigger_soon(partition->context->commit_wanted);
    }
}

static void steer_read_ahead(struct partition *partition)
{
    /* Until something has been fetched, the consumer may not be ready to seek. */
    if (!partition->has_read && rd_kafka_queue_length(partition->queue) == 0)
        return;
    switch (read_ahead_decide(&partition->ahead, &partition->window, partition->context->settings,
                              clock_monotonic_ms())) {
    case READ_AHEAD_STAY:
        break;
    case READ_AHEAD_WAIT:
        trigger_after_at_most(partition->context->pump_all, READ_AHEAD_DELAY_MS);
        break;
    case READ_AHEAD_START:
        drop_unsent(partition);
        partition->has_read = true;
        reader_seek(partition, partition->ahead.range.from);
        break;
    case READ_AHEAD_RETURN:
        reader_seek(partition, partition->offsets.position);
        break;
    }
}

static void send_batch(struct partition *partition)
{
    struct redis_client *redis = partition->context->member->redis;
    struct read_ahead *ahead = &partition->ahead;
    struct admission_cursor cursor = {partition->context->settings, partition->name,
                                      partition->offsets.position, ahead->known,
                                      partition->offsets.after_loss};
    if (partition->has_batch && ahead->is_active) {
        redis_admit_read_ahead(redis, &cursor, &ahead->range, &partition->batch, on_admitted, partition);
        return;
    }
    AUTO_RESP struct resp_array restored = {0};
    read_ahead_list_lost(ahead, &restored);
    redis_admit(redis, &cursor, &restored, &partition->batch, on_admitted, partition);
}

void partition_pump(struct partition *partition)
{
    const struct cluster_member *member = partition->context->member;
    if (!partition->adopted || partition->admitting || !redis_is_joined(member->redis))
        return;
    recover(partition);
    if (!partition->has_batch && !member->stopping) {
        steer_read_ahead(partition);
        partition->has_batch =
            partition->ahead.is_active ? reader_scan_ahead(partition) : reader_fill_batch(partition);
    }
    if (!TAKE_AND_LEAVE(partition->window_is_stale, false) && !partition->has_batch) {
        if (reader_is_blocked(partition) && !member->stopping) {
            struct suspect_batch batch = {partition->topic_name, partition->index,
                                          partition->unreadable.first_offset};
            partition->admitting =
                batch_probe_start(partition->context->batch_probe, &batch, on_batch_probed, partition);
        }
        return;
    }
    partition->admitting = true;
    if (partition->batch.cancels.count > 0 && partition->batch.end_offsets.count == 0)
        end_finder_query(partition->context->end_finder, partition->cancels_as_of_ms, on_end_offsets,
                         partition);
    else
        send_batch(partition);
}

void partition_refresh(struct partition *partition, bool was_woken)
{
    const struct partition_window *window = &partition->window;
    partition->window_is_stale |=
        was_woken || window->jobs > 0 || window->side_jobs > 0 || window->filters.latest > 0;
    read_ahead_forget_passed(&partition->ahead, partition->offsets.confirmed.offset,
                             partition->offsets.position);
    partition_pump(partition);
}

struct commit_request partition_request_commit(const struct partition *partition, enum round_kind kind)
{
    bool is_current = partition->adopted && !partition->topic_was_deleted;
    return (struct commit_request){
        .topic = partition->topic_name,
        .index = partition->index,
        .serial = partition->serial,
        .made_at_ms = clock_monotonic_ms(),
        .expects_commit = is_current && partition->offsets.confirmed.offset != NO_OFFSET,
        .wants_commit = is_current,
        .wanted = kind == ROUND_AWAITED ? offsets_least_commit(&partition->offsets)
                                        : offsets_next_commit(&partition->offsets, kind == ROUND_LAST),
    };
}

void partition_note_commit(struct partition *partition, const struct commit_request *request)
{
    if (request->serial != partition->serial || !request->was_read)
        return;
    if (!partition->adopted) {
        if (!redis_is_joined(partition->context->member->redis))
            return;
        adopt(partition, &request->found);
        trigger_soon(partition->context->commit_wanted);
    } else if (request->expects_commit && request->found.offset == NO_OFFSET) {
        partition->topic_was_deleted = true;
    } else if (request->wants_commit && commit_equal(&request->found, &request->wanted)) {
        partition->offsets.confirmed = request->found;
        partition->validated_at_ms = request->made_at_ms;
    }
    partition_pump(partition);
}

bool partition_wants_round(const struct partition *partition)
{
    struct commit next = offsets_next_commit(&partition->offsets, false);
    return !partition->adopted || !commit_equal(&next, &partition->offsets.confirmed);
}
