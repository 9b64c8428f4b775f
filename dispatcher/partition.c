/*
 * Each partition has a queue of its own in librdkafka. A full window simply leaves it alone, and librdkafka
 * stops fetching once it holds a little: unlike pausing, that drops nothing and needs no new fetch to resume.
 *
 * One batch at a time is on its way to Redis. It is kept until Redis has answered, and sent again if need be.
 */
#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "dispatcher/reading.h"

#include <sys/param.h>

static const char *topic_name(const struct partition *partition)
{
    return partition->context->topics.of[partition->topic];
}

static void open_queue(struct partition *partition)
{
    partition->queue = alloc_checked(
        rd_kafka_queue_get_partition(partition->context->consumer, topic_name(partition), partition->index));
    rd_kafka_queue_forward(partition->queue, NULL);
    kafka_queue_notify(partition->queue, partition->context->wake_fd);
}

struct partition *partition_new(struct partition_context *context, enum topic topic, int32_t index)
{
    struct partition *partition = NEW(struct partition);
    *partition = (struct partition){
        .context = context, .topic = topic, .index = index, .serial = ++context->last_serial};
    partition_name_of(context->settings, topic_name(partition), index, partition->name);
    scout_init(&partition->scout);
    open_queue(partition);
    return partition;
}

static void drop_batch(struct partition *partition)
{
    batch_release(&partition->batch);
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
    scout_release(&partition->scout);
    rd_kafka_queue_destroy(partition->queue);
    partition->destroyed = true;
    if (!partition->admitting)
        free(partition);
}

const char *partition_name(const struct partition *partition)
{
    return partition->name;
}

bool partition_is(const struct partition *partition, const char *topic, int32_t index)
{
    return partition->index == index && strcmp(topic_name(partition), topic) == 0;
}

void partition_list_position(const struct partition *partition, rd_kafka_topic_partition_list_t *list)
{
    if (partition->adopted)
        rd_kafka_topic_partition_list_add(list, topic_name(partition), partition->index)->offset =
            partition->offsets.position;
}

bool partition_is_in_use(const struct partition *partition)
{
    return partition->redis_has_answered;
}

bool partition_is_unfetched(const struct partition *partition)
{
    return !partition->has_fetched && rd_kafka_queue_length(partition->queue) == 0;
}

bool partition_is_waiting_for_redis(const struct partition *partition)
{
    return partition->admitting;
}

void partition_reclaim_queue(struct partition *partition, int64_t offset)
{
    rd_kafka_queue_destroy(partition->queue);
    open_queue(partition);
    reading_seek(partition, offset);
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

static void on_ends_found(void *context, struct argument_list *ends)
{
    struct partition *partition = context;
    if (!end_call(partition)) {
        if (ends)
            command_release(&ends->items);
    } else if (ends) {
        partition->batch.ends = *ends;
        partition_pump(partition);
    }
}

static void on_admitted(void *context, const struct window *window, const struct veto *news, size_t count)
{
    struct partition *partition = context;
    if (!end_call(partition))
        return;
    if (!window) {
        partition->window_is_stale = true;
        return;
    }
    partition->redis_has_answered = true;
    if (partition->has_batch && !partition->scout.is_ahead)
        partition->offsets.position = partition->batch_end;
    partition->offsets.lowest_unfinished = window->lowest_unfinished;
    partition->window = *window;
    partition->scout.must_restore = false;
    scout_learn(&partition->scout, news, count);
    partition->window_is_stale |= partition->scout.known < window->vetoes.latest;
    drop_batch(partition);
    partition_pump(partition);
}

static void on_batch_probed(void *context, int64_t end)
{
    struct partition *partition = context;
    if (!end_call(partition))
        return;
    if (reading_is_blocked(partition) &&
        end > MAX(partition->unreadable.first_offset, partition->offsets.position))
        reading_skip_batch(partition, end);
    partition->unreadable.failures = 0;
    trigger_soon(partition->context->look_again);
}

static void adopt(struct partition *partition, const struct commit *commit)
{
    partition->offsets = offsets_adopt(commit, store_generation(partition->context->member->store));
    partition->adopted = true;
    partition->window = (struct window){.jobs = INT32_MAX};
    partition->window_is_stale = true;
}

/* Goes back to where the losses since the last pump demand. */
static void recover(struct partition *partition)
{
    const char *generation = store_generation(partition->context->member->store);
    if (TAKE_AND_LEAVE(partition->topic_was_deleted, false)) {
        log_warning("the commit of %s is gone, as when a topic is re-created; reading it from the start",
                    partition->name);
        drop_unsent(partition);
        scout_release(&partition->scout);
        adopt(partition, &(struct commit){.offset = NO_OFFSET});
        partition->deleted_below = 0;
        /* librdkafka would take "the beginning" from the old topic's last fetch. */
        reading_seek(partition, 0);
        trigger_soon(partition->context->commit_wanted);
    } else if (strcmp(partition->offsets.generation, generation) != 0) {
        drop_unsent(partition);
        offsets_change_generation(&partition->offsets, generation);
        partition->window = (struct window){0};
        scout_note_loss(&partition->scout);
        partition->window_is_stale |= partition->scout.must_restore;
        /* Before the first record it is where it should be, and may not be ready to seek. */
        if (partition->has_read)
            reading_seek(partition, partition->offsets.position);
        trigger_soon(partition->context->commit_wanted);
    }
}

static void steer_scout(struct partition *partition)
{
    /* Until something was fetched, it may not be ready to seek. */
    if (!partition->has_read && rd_kafka_queue_length(partition->queue) == 0)
        return;
    switch (scout_steer(&partition->scout, &partition->window, partition->context->settings,
                        clock_monotonic_ms())) {
    case SCOUT_STAY:
        break;
    case SCOUT_WAIT:
        trigger_after_at_most(partition->context->look_again, SCOUT_PATIENCE_MS);
        break;
    case SCOUT_SET_OUT:
        drop_unsent(partition);
        partition->has_read = true;
        reading_seek(partition, partition->scout.stretch.from);
        break;
    case SCOUT_RETURN:
        reading_seek(partition, partition->offsets.position);
        break;
    }
}

static void send_batch(struct partition *partition)
{
    struct store *store = partition->context->member->store;
    struct scout *scout = &partition->scout;
    struct standing standing = {partition->context->settings, partition->name, partition->offsets.position,
                                scout->known, partition->offsets.after_loss};
    if (partition->has_batch && scout->is_ahead) {
        store_admit_scouted(store, &standing, &scout->stretch, &partition->batch, on_admitted, partition);
        return;
    }
    struct argument_list restored = {0};
    scout_list_lost(scout, &restored);
    store_admit(store, &standing, &restored, &partition->batch, on_admitted, partition);
    command_release(&restored.items);
}

void partition_pump(struct partition *partition)
{
    const struct member *member = partition->context->member;
    if (!partition->adopted || partition->admitting || !store_is_joined(member->store))
        return;
    recover(partition);
    if (!partition->has_batch && !member->stopping) {
        steer_scout(partition);
        partition->has_batch = partition->scout.is_ahead ? read_ahead(partition) : read_batch(partition);
    }
    if (!TAKE_AND_LEAVE(partition->window_is_stale, false) && !partition->has_batch) {
        if (reading_is_blocked(partition) && !member->stopping) {
            struct suspect_batch batch = {topic_name(partition), partition->index,
                                          partition->unreadable.first_offset};
            partition->admitting =
                batch_probe_start(partition->context->batch_probe, &batch, on_batch_probed, partition);
        }
        return;
    }
    partition->admitting = true;
    if (partition->batch.cancels.count > 0 && partition->batch.ends.count == 0)
        ends_find(partition->context->ends, partition->cancels_as_of_ms, on_ends_found, partition);
    else
        send_batch(partition);
}

void partition_refresh(struct partition *partition, bool was_woken)
{
    const struct window *window = &partition->window;
    partition->window_is_stale |=
        was_woken || window->jobs > 0 || window->jobs_beside > 0 || window->vetoes.latest > 0;
    scout_forget_passed(&partition->scout, partition->offsets.confirmed.offset, partition->offsets.position);
    partition_pump(partition);
}

struct commit_slip partition_write_slip(const struct partition *partition, enum round_kind kind)
{
    bool is_current = partition->adopted && !partition->topic_was_deleted;
    return (struct commit_slip){
        .topic = topic_name(partition),
        .index = partition->index,
        .serial = partition->serial,
        .written_at_ms = clock_monotonic_ms(),
        .expects_commit = is_current && partition->offsets.confirmed.offset != NO_OFFSET,
        .wants_commit = is_current,
        .wanted = kind == ROUND_AWAITED ? offsets_least_commit(&partition->offsets)
                                        : offsets_next_commit(&partition->offsets, kind == ROUND_LAST),
    };
}

void partition_read_slip(struct partition *partition, const struct commit_slip *slip)
{
    if (slip->serial != partition->serial || !slip->was_read)
        return;
    if (!partition->adopted) {
        if (!store_is_joined(partition->context->member->store))
            return;
        adopt(partition, &slip->found);
        trigger_soon(partition->context->commit_wanted);
    } else if (slip->expects_commit && slip->found.offset == NO_OFFSET) {
        partition->topic_was_deleted = true;
    } else if (slip->wants_commit && commit_equal(&slip->found, &slip->wanted)) {
        partition->offsets.confirmed = slip->found;
        partition->vouched_at_ms = slip->written_at_ms;
    }
    partition_pump(partition);
}

bool partition_has_news(const struct partition *partition)
{
    struct commit next = offsets_next_commit(&partition->offsets, false);
    return !partition->adopted || !commit_equal(&next, &partition->offsets.confirmed);
}
