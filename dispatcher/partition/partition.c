/*
 * The dispatcher decides what is admitted, and Redis stores the decisions. Each call carries a batch of jobs
 * together with the ranges and the state that follow from it, so any dispatcher can go on from there.
 *
 * One call at a time is under way. None is repeated: after a failure, the partition is loaded again.
 */
#include "dispatcher/partition/partition.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "dispatcher/partition/reader.h"

#include <sys/param.h>

enum {
    RELOAD_MS = 200,          /* a full Redis fails each call that has jobs */
    PROOF_LIFETIME_MS = 5000, /* less than Kafka waits for a silent member */
};

struct partition *partition_new(struct partition_context *context, enum topic topic, int32_t index)
{
    const struct settings *settings = context->settings;
    struct partition *partition = NEW(struct partition);
    *partition = (struct partition){.context = context,
                                    .topic = topic,
                                    .topic_name = context->member->topics.of[topic],
                                    .index = index,
                                    .serial = ++context->last_serial};
    partition_name_of(settings, partition->topic_name, index, partition->name);
    read_ahead_init(&partition->ahead);
    flow_table_init(&partition->flows, (struct flow_limits){{settings->window_jobs, settings->window_bytes},
                                                            settings->tenant_flows});
    partition->tail = partition->backlog.stream =
        (struct record_stream){partition->name, index, &context->validations[topic], &partition->unreadable,
                               .wake_fd = context->wake_fd};
    record_stream_open(&partition->tail, context->kafka, partition->topic_name);
    return partition;
}

static void drop_batch(struct partition *partition)
{
    admission_batch_release(&partition->batch);
    partition->cancels_as_of_ms = AS_OF_NOW;
}

void partition_destroy(struct partition *partition)
{
    drop_batch(partition);
    read_ahead_release(&partition->ahead);
    flow_table_release(&partition->flows);
    reader_close_backlog(partition);
    record_stream_close(&partition->tail);
    partition->destroyed = true;
    if (!partition->admitting)
        free(partition);
}

void partition_reopen_queue(struct partition *partition)
{
    struct record_stream *tail = &partition->tail;
    record_stream_open(tail, partition->context->kafka, partition->topic_name);
    tail->can_seek = true;
    record_stream_seek(tail, tail->position);
}

/* Loading the partition's state from Redis. */

static void require_load(struct partition *partition, enum load_phase phase)
{
    drop_batch(partition);
    reader_close_backlog(partition);
    partition->phase = phase;
    partition->written_at_ms = 0;
    trigger_soon(partition->context->commit_wanted);
}

static void adopt(struct partition *partition, const struct commit *commit)
{
    partition->offsets = offsets_adopt(commit, redis_generation(partition->context->member->redis));
    partition->adopted = true;
    require_load(partition, PHASE_UNKNOWN);
}

/* What the flows say of a loss is exact, since no other dispatcher can have admitted anything meanwhile. */
static void recover_from_loss(struct partition *partition, const char *generation)
{
    bool knows_flows = partition->phase != PHASE_UNKNOWN && partition->is_verified;
    require_load(partition,
                 knows_flows && flow_table_rewind(&partition->flows) ? PHASE_REWOUND : PHASE_UNKNOWN);
    offsets_change_generation(&partition->offsets, generation);
    read_ahead_note_loss(&partition->ahead);
}

/* Starts again if the topic was deleted, or Redis has lost its data. */
static void recover(struct partition *partition)
{
    const char *generation = redis_generation(partition->context->member->redis);
    if (TAKE_AND_LEAVE(partition->topic_was_deleted, false)) {
        log_warning("the commit of %s is gone, as when a topic is re-created; reading it from the start",
                    partition->name);
        read_ahead_release(&partition->ahead);
        partition->unreadable.added = 0;
        if (partition->backlog.consumer)
            backlog_consumer_retire(partition->backlog.consumer);
        adopt(partition, &(struct commit){.offset = NO_OFFSET});
        /* librdkafka would take "the beginning" from the old topic's last fetch. */
        partition->tail.can_seek = true;
        record_stream_seek(&partition->tail, 0);
    } else if (strcmp(partition->offsets.generation, generation) != 0) {
        recover_from_loss(partition, generation);
    }
}

static void load_state(struct partition *partition, const struct partition_report *report)
{
    const struct offsets *offsets = &partition->offsets;
    struct flow_table *flows = &partition->flows;
    reader_restart(partition, offsets->position);
    partition->state = partition->saved_state = report->state;
    flows->scanned = report->state.scanned;
    flows->deferred_count = report->state.deferred_count;
    flows->unsure_below = report->state.unsure_below < 0
                              ? offsets->unsure_below
                              : MIN(report->state.unsure_below, offsets->unsure_below);
    for (const struct saved_range *range = report->ranges; range < report->ranges + report->range_count;
         range++)
        flow_table_load_range(flows, range->flow,
                              (struct deferred_range){range->resume, range->last, range->unsure_below});
    /* An operator may have moved the commit on, to skip a backlog. */
    flow_table_skip_to(flows, offsets->position);
    partition->is_verified = flows->scanned == offsets->position;
}

static void note_jobs(struct partition *partition, const struct partition_report *report)
{
    struct flow_table *flows = &partition->flows;
    flow_table_number_jobs(flows, report->first_number);
    for (size_t i = 0; i < report->change_count; i++) {
        const struct job_change *change = &report->changes[i];
        flow_table_note_progress(flows, change->number,
                                 change->kind == CHANGE_STARTED    ? PROGRESS_STARTED
                                 : change->kind == CHANGE_FINISHED ? PROGRESS_FINISHED
                                                                   : PROGRESS_DROPPED);
    }
    if (report->jobs) {
        flow_table_forget_jobs(flows);
        for (const struct listed_job *job = report->jobs; job < report->jobs + report->job_count; job++)
            flow_table_load_job(flows, job->flow, job->number, job->offset, job->size, job->has_started);
    }
    /* Changes can go unreported, as when a replica without the last of them has taken over. */
    partition->wants_jobs = flows->job_count != report->job_count;
}

/* Calls. */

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

static void on_batch_probed(void *context, int64_t end)
{
    struct partition *partition = context;
    if (!end_call(partition))
        return;
    struct record_stream *stream = partition->probed;
    int64_t from = MAX(stream->failed_at, stream->position);
    if (stream == reader_find_blocked(partition) && end > from) {
        log_warning(
            "refusing offsets %lld to %lld of %s: their compressed batch is damaged, or expands too far",
            (long long)stream->failed_at, (long long)end - 1, partition->name);
        unreadable_batches_add(&partition->unreadable, (struct offset_range){stream->failed_at, end});
        record_stream_seek(stream, from);
    }
    stream->failures = 0;
    trigger_soon(partition->context->pump_all);
}

static void note_call_failed(struct partition *partition, bool is_taken_over)
{
    if (is_taken_over)
        partition->adopted = false;
    bool knows_flows = partition->phase != PHASE_UNKNOWN && !is_taken_over;
    require_load(partition, knows_flows ? PHASE_DOUBTED : PHASE_UNKNOWN);
    partition->load_after_ms = clock_monotonic_ms() + RELOAD_MS;
}

static void on_admitted(void *context, const struct partition_report *report)
{
    struct partition *partition = context;
    if (!end_call(partition))
        return;
    if (!report || report->is_taken_over) {
        note_call_failed(partition, report);
        return;
    }
    if (partition->phase == PHASE_UNKNOWN || partition->phase == PHASE_DOUBTED)
        load_state(partition, report);
    partition->phase = PHASE_LOADED;
    partition->redis_has_answered = true;
    note_jobs(partition, report);
    partition->offsets.lowest_unfinished = report->lowest_unfinished;
    partition->filters = report->filters;
    partition->ahead.must_restore = false;
    read_ahead_add_filters(&partition->ahead, report->new_filters, report->new_filter_count);
    partition->wants_report |= partition->wants_jobs || partition->ahead.known < report->filters.latest;
    drop_batch(partition);
    partition_pump(partition);
}

static void save_range(void *batch, const char *name, const struct deferred_range *range)
{
    if (range)
        admission_batch_save_range(
            batch, &(struct saved_range){name, range->resume, range->last, range->unsure_below});
    else
        admission_batch_delete_range(batch, name);
}

static void await_job(void *batch, int64_t offset)
{
    admission_batch_await(batch, offset);
}

/* Returns whether Redis has an older state than the flows. */
static bool update_state(struct partition *partition)
{
    const struct flow_table *flows = &partition->flows;
    struct partition_state *state = &partition->state;
    if (partition->phase == PHASE_UNKNOWN || partition->phase == PHASE_DOUBTED || !partition->is_verified)
        return false;
    state->scanned = flows->scanned;
    state->admitted_below = flow_table_admitted_below(flows);
    state->deferred_count = flows->deferred_count;
    state->unsure_below = flows->unsure_below;
    return partition->phase == PHASE_REWOUND || partition->batch.starts_new_topic ||
           !TAILQ_EMPTY(&flows->unsaved) || memcmp(state, &partition->saved_state, sizeof *state) != 0;
}

static void call_redis(struct partition *partition)
{
    bool takes_over = partition->phase != PHASE_LOADED, saves = update_state(partition);
    if (takes_over)
        partition->ownership = ++partition->context->last_serial;
    if (saves) {
        flow_table_save_ranges(&partition->flows, save_range, &partition->batch);
        partition->saved_state = partition->state;
    }
    AUTO_RESP struct resp_array restored = {0};
    read_ahead_list_lost(&partition->ahead, &restored);
    struct admission_request request = {
        .settings = partition->context->settings,
        .partition = partition->name,
        .ownership = partition->ownership,
        .takes_over = takes_over,
        .wants_jobs = takes_over || partition->wants_jobs,
        .after_loss = partition->offsets.after_loss,
        .known_filter = partition->ahead.known,
        .restored_filters = &restored,
        .state = saves ? &partition->state : NULL,
    };
    partition->wants_report = false;
    partition->has_refilled |= partition->batch.jobs > 0 && !TAILQ_EMPTY(&partition->flows.deferred);
    partition->admitting = true;
    redis_admit(partition->context->member->redis, &request, &partition->batch, on_admitted, partition);
}

/*
 * Taking over locks every other dispatcher out of the partition. A dispatcher that has slept through a
 * rebalance must not do that, so it first writes a commit, which Kafka lets only the current owner do.
 */
static bool must_prove_ownership(const struct partition *partition)
{
    return partition->phase != PHASE_LOADED &&
           (partition->written_at_ms == 0 ||
            clock_monotonic_ms() - partition->written_at_ms >= PROOF_LIFETIME_MS ||
            !offsets_has_commit(&partition->offsets));
}

static void take_over(struct partition *partition)
{
    if (partition->context->member->stopping)
        return;
    if (must_prove_ownership(partition))
        trigger_soon(partition->context->commit_wanted);
    else if (clock_monotonic_ms() < partition->load_after_ms)
        trigger_after_at_most(partition->context->pump_all, RELOAD_MS);
    else
        call_redis(partition);
}

static void probe_if_blocked(struct partition *partition)
{
    partition->probed = partition->context->member->stopping ? NULL : reader_find_blocked(partition);
    if (!partition->probed)
        return;
    struct suspect_batch batch = {partition->topic_name, partition->index, partition->probed->failed_at};
    partition->admitting =
        batch_probe_start(partition->context->batch_probe, &batch, on_batch_probed, partition);
}

/* The flows count a batch's jobs as admitted, so the commit may follow them only while there is none. */
static void advance_position(struct partition *partition)
{
    if (partition->is_verified && partition->batch.jobs == 0)
        partition->offsets.position = flow_table_admitted_below(&partition->flows);
}

void partition_pump(struct partition *partition)
{
    const struct cluster_member *member = partition->context->member;
    if (!partition->adopted || partition->admitting || !redis_is_joined(member->redis))
        return;
    recover(partition);
    if (partition->phase != PHASE_LOADED) {
        take_over(partition);
        return;
    }
    struct admission_batch *batch = &partition->batch;
    advance_position(partition);
    if (batch->jobs == 0 && !member->stopping) {
        reader_fill_batch(partition);
        advance_position(partition);
        if (partition->is_verified)
            flow_table_await_jobs(&partition->flows, await_job, batch);
    }
    if (batch->cancels.count > 0 && batch->end_offsets.count == 0) {
        partition->admitting = true;
        end_finder_query(partition->context->end_finder, partition->cancels_as_of_ms, on_end_offsets,
                         partition);
    } else if (partition->wants_report || batch->jobs > 0 || batch->awaited.count > 0 ||
               batch->read_ahead.pass > 0 || batch->sender_count == MAX_BATCH_SENDERS) {
        call_redis(partition);
    } else {
        probe_if_blocked(partition);
    }
}

void partition_refresh(struct partition *partition, bool was_woken)
{
    partition->wants_report |= was_woken || partition->flows.job_count > 0 || partition->filters.latest > 0 ||
                               (!partition->admitting && update_state(partition));
    partition_pump(partition);
}

void partition_tick(struct partition *partition)
{
    reader_tend_backlog(partition);
    read_ahead_forget_passed(&partition->ahead, partition->offsets.confirmed.offset,
                             partition->offsets.position);
    /* A partition that has refilled a flow since the last tick knows enough for its commit. */
    if (TAKE_AND_LEAVE(partition->has_refilled, false))
        partition_pump(partition);
    else
        partition_refresh(partition, false);
}

int64_t partition_count_admitted(const struct partition *partition)
{
    const struct flow_table *flows = &partition->flows;
    return partition->is_verified ? flows->scanned - flows->deferred_count : partition->offsets.position;
}

/* Commits. */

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
        .must_write = is_current && kind != ROUND_LAST && must_prove_ownership(partition),
        .wanted = kind == ROUND_AWAITED ? offsets_least_commit(&partition->offsets)
                                        : offsets_next_commit(&partition->offsets, kind == ROUND_LAST),
    };
}

void partition_note_commit(struct partition *partition, const struct commit_request *request)
{
    if (request->serial != partition->serial || !request->was_read)
        return;
    if (!partition->adopted) {
        if (request->wants_commit || !redis_is_joined(partition->context->member->redis))
            return;
        adopt(partition, &request->found);
    } else if (request->expects_commit && request->found.offset == NO_OFFSET) {
        partition->topic_was_deleted = true;
    } else if (request->wants_commit && commit_equal(&request->found, &request->wanted)) {
        partition->offsets.confirmed = request->found;
        partition->validated_at_ms = request->made_at_ms;
        if (request->must_write && request->was_written)
            partition->written_at_ms = request->made_at_ms;
    }
    partition_pump(partition);
}

bool partition_wants_round(const struct partition *partition)
{
    struct commit next = offsets_next_commit(&partition->offsets, false);
    return !partition->adopted || !commit_equal(&next, &partition->offsets.confirmed);
}
