#include "dispatcher/partition/reader.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "dispatcher/partition/decompression.h"
#include "dispatcher/partition/record_check.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    /* Redis does nothing else while it admits a batch, and the dispatcher nothing while it reads one. */
    MAX_BATCH_JOBS = 128,
    MAX_BATCH_BYTES = 1 << 20,
    MAX_RANGE_RECORDS = 512,
    FAILURES_BEFORE_PROBE = 3, /* a batch that was only left to a later fetch fails once */
    NO_TIMESTAMP = -1,
};

#define AUTO_CHECKED CLEANUP(checked_record_release)

static struct slice echoed_header(const rd_kafka_message_t *message, const char *name)
{
    rd_kafka_headers_t *headers;
    const void *value;
    size_t size;
    if (rd_kafka_message_headers(message, &headers) ||
        rd_kafka_header_get_last(headers, name, &value, &size) || size > MAX_ECHOED_HEADER_BYTES)
        return (struct slice){0};
    return (struct slice){value, size};
}

static struct source source_at(const struct partition *partition, int64_t offset, int64_t timestamp)
{
    struct source source = {.partition = partition->index, .offset = offset, .timestamp = timestamp};
    memcpy(source.topic, partition->topic_name, TOPIC_NAME_SIZE);
    return source;
}

static struct stored_record record_of(const struct partition *partition, const rd_kafka_message_t *message)
{
    return (struct stored_record){
        .source = source_at(partition, message->offset, rd_kafka_message_timestamp(message, NULL)),
        .headers = {echoed_header(message, HEADER_TRACEPARENT), echoed_header(message, HEADER_CORRELATION)},
        .value = {message->payload, message->len},
    };
}

static void add_checked(struct partition *partition, const struct stored_record *record,
                        const struct checked_record *checked)
{
    struct admission admission = {
        .record = record,
        .job = checked->is_good ? &checked->job : NULL,
        .outcome = buffer_slice(&checked->outcome),
        .topic = partition->topic,
        .needs = checked->needs.data,
        .tag = checked->tag.data,
        .may_have_run = checked->is_good && job_is_in_session(&checked->job) &&
                        offsets_may_have_run(&partition->offsets, record->source.offset),
    };
    admission_batch_add(&partition->batch, partition->context->settings, &admission);
}

/* Returns false if the record must not take effect twice, and has to wait for a higher ceiling. */
static bool add_to_batch(struct partition *partition, const rd_kafka_message_t *message)
{
    struct stored_record record = record_of(partition, message);
    inbox_notices_note_job(&partition->context->member->inbox_notices, record.headers.correlation);
    AUTO_CHECKED struct checked_record checked;
    record_check(partition->context->settings, &record, &checked);
    bool is_cancel = checked.is_good && checked.job.op->id == OP_ID_cancel;
    bool needs_ceiling = is_cancel || (checked.is_good && job_is_in_session(&checked.job));
    partition->needs_ceiling |= needs_ceiling;
    if (needs_ceiling && !offsets_is_below_ceiling(&partition->offsets, message->offset))
        return false;

    /* Redis lost the time of the cancel's admission. Its timestamp is the nearest that spares later jobs. */
    if (is_cancel && offsets_may_have_run(&partition->offsets, message->offset))
        partition->cancels_as_of_ms = record.source.timestamp;
    add_checked(partition, &record, &checked);
    partition->batch_end = message->offset + 1;
    offsets_note_sent(&partition->offsets, message->offset);
    return true;
}

static void note_end(struct partition *partition, int64_t end)
{
    if (partition->ahead.is_active) {
        read_ahead_note_read(&partition->ahead, end);
        return;
    }
    offsets_note_end(&partition->offsets, end);
    /* Transaction markers take offsets too, and the commit should pass them. */
    if (partition->batch.jobs > 0)
        partition->batch_end = end;
    else
        partition->offsets.position = end;
}

static bool find_watermarks(const struct partition *partition, int64_t *start, int64_t *end)
{
    return !rd_kafka_get_watermark_offsets(partition->context->kafka, partition->topic_name, partition->index,
                                           start, end);
}

/* The first offset that is neither in Redis nor in the batch. */
static int64_t next_offset(const struct partition *partition)
{
    return partition->batch.jobs > 0 ? partition->batch_end : partition->offsets.position;
}

/*
 * librdkafka skips to the start of the log by itself. A transaction also leaves a jump in the offsets, so
 * only the part below that start counts, less the jobs that an earlier owner of the partition had admitted.
 */
static void count_deleted(struct partition *partition, int64_t offset)
{
    int64_t from = MAX(next_offset(partition), partition->deleted_below), start, end;
    if (offset <= from || !find_watermarks(partition, &start, &end))
        return;
    if (partition->window.admitted_below <= end) /* else it belongs to a deleted topic */
        from = MAX(from, partition->window.admitted_below);
    int64_t to = MIN(start, offset);
    if (to <= from)
        return;
    log_error("Kafka has deleted %" PRId64 " records of %s before they were read, at offsets %" PRId64
              " to %" PRId64 "; they get no result. The topic's retention is too short for its backlog",
              to - from, partition->name, from, to - 1);
    partition->context->deleted_records += (uint64_t)(to - from);
    partition->deleted_below = to;
}

void reader_seek(struct partition *partition, int64_t offset)
{
    rd_kafka_topic_t *topic =
        alloc_checked(rd_kafka_topic_new(partition->context->kafka, partition->topic_name, NULL));
    rd_kafka_seek(topic, partition->index, offset, 0);
    rd_kafka_topic_destroy(topic);
    fetch_times_note_seek(&partition->fetch_times);
    partition->unreadable = (struct unreadable){0};
    partition->has_sought = true;
    partition->has_fetched = false;
}

static bool is_from_log(const rd_kafka_message_t *entry)
{
    return !entry->err || entry->err == RD_KAFKA_RESP_ERR__PARTITION_EOF ||
           decompression_has_failed(entry->err);
}

/* Returns whether the entry is a record to be read. */
static bool note_entry(struct partition *partition, const rd_kafka_message_t *entry)
{
    if (!is_from_log(entry)) {
        partition->has_fetched |= entry->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
        log_warning("cannot read %s: %s", partition->name, rd_kafka_message_errstr(entry));
        return false;
    }
    /* librdkafka chooses its first offset by itself, and may go by a deleted topic's commit or start. */
    if (!partition->has_fetched && !partition->has_sought && entry->offset > partition->offsets.position) {
        partition->has_read = true;
        reader_seek(partition, partition->offsets.position);
        return false;
    }
    partition->has_fetched = true;
    if (!partition->ahead.is_active)
        count_deleted(partition, entry->offset);

    struct unreadable *unreadable = &partition->unreadable;
    int failures = unreadable->first_offset == entry->offset ? unreadable->failures : 0;
    unreadable->failures = decompression_has_failed(entry->err) ? failures + 1 : 0;
    unreadable->first_offset = entry->offset;
    if (entry->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
        note_end(partition, entry->offset);
    else
        partition->has_read = true;
    return !entry->err;
}

static rd_kafka_message_t *consume(struct partition *partition)
{
    for (;;) {
        double asked_at_ms = clock_monotonic_ms();
        rd_kafka_message_t *entry = rd_kafka_consume_queue(partition->queue, 0);
        if (!entry) {
            fetch_times_note_empty(&partition->fetch_times, asked_at_ms);
            return NULL;
        }
        size_t queued = rd_kafka_queue_length(partition->queue);
        fetch_times_note_entry(&partition->fetch_times, queued, clock_monotonic_ms());
        if (note_entry(partition, entry))
            return entry;
        rd_kafka_message_destroy(entry);
    }
}

/* Behind a backlog the end comes late, and until then a later owner would be unsure of new jobs. */
static void narrow_unsure_range(struct partition *partition, int64_t offset)
{
    int64_t start, end;
    if (offset < partition->offsets.sent_below && find_watermarks(partition, &start, &end) && end > offset)
        offsets_note_length(&partition->offsets, end);
}

static bool must_wait(const struct partition *partition)
{
    const struct offsets *offsets = &partition->offsets;
    return !offsets_has_commit(offsets) || partition->validated_at_ms < partition->wants_round_after_ms ||
           (partition->is_at_ceiling && !offsets_is_below_ceiling(offsets, partition->held_back->offset));
}

static rd_kafka_message_t *next_record(struct partition *partition)
{
    struct topic_validation *topic = &partition->context->validations[partition->topic];
    if (!partition->held_back) {
        if (!(partition->held_back = consume(partition)))
            return NULL;
        offsets_note_read(&partition->offsets, partition->held_back->offset);
        narrow_unsure_range(partition, partition->held_back->offset);
        partition->is_at_ceiling = false;
        partition->wants_round_after_ms =
            validation_earliest_round(topic, &partition->fetch_times, clock_monotonic_ms());
    }
    if (must_wait(partition)) {
        trigger_soon(partition->context->commit_wanted);
        return NULL;
    }
    validation_note_passed(topic, &partition->fetch_times);
    return TAKE_PTR(partition->held_back);
}

static bool has_room(const struct partition *partition, int64_t jobs_left, int64_t bytes_used)
{
    const struct admission_batch *batch = &partition->batch;
    return batch->jobs < MAX_BATCH_JOBS && batch->bytes < MAX_BATCH_BYTES && batch->jobs < jobs_left &&
           bytes_used + batch->bytes < partition->context->settings->window_bytes &&
           partition->cancels_as_of_ms == AS_OF_NOW;
}

bool reader_is_blocked(const struct partition *partition)
{
    return partition->unreadable.failures >= FAILURES_BEFORE_PROBE && !partition->ahead.is_active;
}

void reader_skip_batch(struct partition *partition, int64_t end)
{
    int64_t from = MAX(partition->unreadable.first_offset, partition->offsets.position);
    log_warning("refusing offsets %" PRId64 " to %" PRId64
                " of %s: their compressed batch is damaged, or expands too far",
                from, end - 1, partition->name);
    reader_seek(partition, end);
    partition->unreadable = (struct unreadable){.next = from, .end = end};
    partition->is_at_ceiling = false;
    partition->wants_round_after_ms = clock_monotonic_ms();
}

/* Returns whether any records are left to reject. */
static bool reject_unreadable(struct partition *partition, int64_t jobs_left)
{
    struct unreadable *unreadable = &partition->unreadable;
    for (; unreadable->next < unreadable->end && has_room(partition, jobs_left, partition->window.bytes);
         unreadable->next++) {
        if (must_wait(partition)) {
            trigger_soon(partition->context->commit_wanted);
            break;
        }
        struct stored_record record = {.source = source_at(partition, unreadable->next, NO_TIMESTAMP)};
        AUTO_CHECKED struct checked_record checked;
        record_reject_unreadable(partition->context->settings, &record, &checked);
        add_checked(partition, &record, &checked);
        partition->batch_end = unreadable->next + 1;
        offsets_note_read(&partition->offsets, unreadable->next);
        offsets_note_sent(&partition->offsets, unreadable->next);
    }
    return unreadable->next < unreadable->end;
}

bool reader_fill_batch(struct partition *partition)
{
    int64_t jobs_left = partition->context->settings->window_jobs - partition->window.jobs;
    if (reject_unreadable(partition, jobs_left))
        return partition->batch.jobs > 0;
    for (rd_kafka_message_t *message;
         has_room(partition, jobs_left, partition->window.bytes) && (message = next_record(partition));) {
        if (!add_to_batch(partition, message)) {
            partition->held_back = message;
            partition->is_at_ceiling = true;
            break;
        }
        rd_kafka_message_destroy(message);
    }
    if (partition->needs_ceiling && offsets_wants_higher_ceiling(&partition->offsets))
        trigger_soon(partition->context->commit_wanted);
    return partition->batch.jobs > 0;
}

static void add_if_cancelled(struct partition *partition, const rd_kafka_message_t *message)
{
    struct stored_record record = record_of(partition, message);
    AUTO_CHECKED struct checked_record checked;
    record_check(partition->context->settings, &record, &checked);
    if (read_ahead_wants(&partition->ahead, checked.tag.data, message->offset))
        add_checked(partition, &record, &checked);
}

bool reader_scan_ahead(struct partition *partition)
{
    const struct scanned_range *range = &partition->ahead.range;
    const struct partition_window *window = &partition->window;
    for (int read = 0; read < MAX_RANGE_RECORDS && !range->is_last &&
                       has_room(partition, MAX_READ_AHEAD_JOBS - window->side_jobs, window->side_bytes);
         read++) {
        rd_kafka_message_t *message = consume(partition);
        if (!message)
            break;
        add_if_cancelled(partition, message);
        read_ahead_note_read(&partition->ahead, message->offset + 1);
        rd_kafka_message_destroy(message);
    }
    return range->to > range->from || range->is_last;
}
