#include "dispatcher/partition/pass.h"

#include "dispatcher/partition/deleted_records.h"
#include "dispatcher/partition/record_check.h"

#include <sys/param.h>

enum {
    /* Redis does nothing else while it admits a batch, and the dispatcher nothing during a pass. */
    MAX_BATCH_JOBS = 128,
    MAX_BATCH_BYTES = 1 << 20,
    MAX_PASS_RECORDS = 1024,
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

static struct stored_record record_of(const struct partition *partition, const struct stream_entry *entry)
{
    struct stored_record record = {
        .source = {.partition = partition->index, .offset = entry->offset, .timestamp = NO_TIMESTAMP}};
    memcpy(record.source.topic, partition->topic_name, TOPIC_NAME_SIZE);
    const rd_kafka_message_t *message = entry->message;
    if (message) {
        record.source.timestamp = rd_kafka_message_timestamp(message, NULL);
        record.headers = (struct echoed_headers){echoed_header(message, HEADER_TRACEPARENT),
                                                 echoed_header(message, HEADER_CORRELATION)};
        record.value = (struct slice){message->payload, message->len};
    }
    return record;
}

bool pass_has_room(const struct partition *partition)
{
    const struct admission_batch *batch = &partition->batch;
    return batch->jobs < MAX_BATCH_JOBS && batch->bytes < MAX_BATCH_BYTES &&
           batch->sender_count < MAX_BATCH_SENDERS && batch->read_ahead.pass == 0 &&
           partition->cancels_as_of_ms == AS_OF_NOW;
}

const struct stream_entry *pass_peek(struct partition *partition, struct record_stream *stream)
{
    const struct stream_entry *entry = record_stream_peek(stream);
    if (!entry || partition->validated_at_ms >= entry->validating_round_ms)
        return entry;
    trigger_soon(partition->context->commit_wanted);
    return NULL;
}

/* A re-created topic reuses offsets. But no scanned record is newer than the newest, or before the first. */
bool pass_finds_new_topic(const struct partition *partition, const struct stream_entry *entry)
{
    const struct partition_state *state = &partition->state;
    struct stored_record record = record_of(partition, entry);
    return record.source.timestamp > state->newest_timestamp || entry->offset < state->first_offset ||
           (entry->offset == state->first_offset && record_fingerprint(&record) != state->first_fingerprint);
}

/* The partition has no record from `end` on, so no job there can have run before a loss of data. */
static void note_length(struct partition *partition, int64_t end)
{
    offsets_note_length(&partition->offsets, end);
    partition->flows.unsure_below = MIN(partition->flows.unsure_below, end);
}

static void note_scanned(struct partition *partition, const struct record_stream *stream,
                         const struct stored_record *record)
{
    struct partition_state *state = &partition->state;
    int64_t offset = record->source.offset;
    if (state->first_fingerprint == 0) {
        state->first_offset = offset;
        state->first_fingerprint = record_fingerprint(record);
    }
    state->newest_timestamp = MAX(state->newest_timestamp, record->source.timestamp);
    inbox_notices_note_job(&partition->context->member->inbox_notices, record->headers.correlation);
    partition->is_at_end = false;
    partition->last_record_size = (int64_t)record->value.size;

    /* Behind a backlog the end comes late, and until then a later owner would be unsure of new jobs. */
    struct offset_range bounds;
    if (offset < partition->offsets.sent_below && record_stream_find_bounds(stream, &bounds) &&
        bounds.to > offset)
        note_length(partition, bounds.to);
}

static void note_end(struct partition *partition, int64_t end)
{
    if (end < partition->flows.scanned)
        return;
    partition->is_at_end = true;
    note_length(partition, end);
    if (TAILQ_EMPTY(&partition->flows.deferred))
        offsets_note_end(&partition->offsets, end);
}

static void check_record(const struct partition *partition, const struct stream_entry *entry,
                         const struct stored_record *record, struct checked_record *checked)
{
    (entry->message ? record_check : record_reject_unreadable)(partition->context->settings, record, checked);
}

static int64_t add_to_batch(struct partition *partition, const struct stored_record *record,
                            const struct flow_key *key, const struct checked_record *checked)
{
    struct admission admission = {
        .record = record,
        .job = checked->is_good ? &checked->job : NULL,
        .outcome = buffer_slice(&checked->outcome),
        .topic = partition->topic,
        .flow = key->name,
        .needs = checked->needs.data,
        .tag = checked->tag.data,
        .may_have_run = checked->is_good && job_is_in_session(&checked->job) &&
                        flow_table_may_have_run(&partition->flows, key, record->source.offset),
    };
    return admission_batch_add(&partition->batch, partition->context->settings, &admission);
}

/* A scan through many sessions' backlogs would wait for a commit at each, so it asks for twice as far. */
static int64_t offset_to_cover(const struct partition *partition, const struct record_stream *stream,
                               int64_t offset)
{
    struct offset_range bounds;
    if (offset < partition->flows.scanned || TAILQ_EMPTY(&partition->flows.deferred) ||
        !record_stream_find_bounds(stream, &bounds))
        return offset;
    return MAX(offset, MIN(2 * offset - partition->offsets.position, bounds.to - 1));
}

/*
 * Returns false if the record must not take effect twice, and has to wait for a higher ceiling. Other records
 * raise the ceiling in advance, but not over deferred ones, which a loss of data would then put in doubt.
 */
static bool pass_ceiling(struct partition *partition, const struct record_stream *stream, int64_t offset,
                         bool needs_ceiling)
{
    struct offsets *offsets = &partition->offsets;
    if (offset >= offsets->seen && (needs_ceiling || TAILQ_EMPTY(&partition->flows.deferred)))
        offsets_note_read(offsets, offset_to_cover(partition, stream, offset));
    partition->needs_ceiling |= needs_ceiling;
    if (partition->needs_ceiling && offsets_wants_higher_ceiling(offsets))
        trigger_soon(partition->context->commit_wanted);
    if (needs_ceiling && !offsets_is_below_ceiling(offsets, offset))
        return false;
    if (needs_ceiling)
        offsets_note_sent(offsets, offset);
    return true;
}

/* Returns false if the record has to wait. */
static bool admit(struct partition *partition, const struct record_stream *stream,
                  const struct stream_entry *entry, const struct stored_record *record,
                  const struct flow_key *key)
{
    AUTO_CHECKED struct checked_record checked;
    check_record(partition, entry, record, &checked);
    bool is_cancel = checked.is_good && checked.job.op->id == OP_ID_cancel;
    if (!pass_ceiling(partition, stream, entry->offset,
                      is_cancel || (checked.is_good && job_is_in_session(&checked.job))))
        return false;

    /* Redis lost the time of the cancel's admission. Its timestamp is the nearest that spares later jobs. */
    if (is_cancel && flow_table_may_have_run(&partition->flows, key, entry->offset)) {
        if (partition->batch.cancels.count > 0)
            return false;
        partition->cancels_as_of_ms = record->source.timestamp;
    }
    flow_table_admit(&partition->flows, key, entry->offset, add_to_batch(partition, record, key, &checked));
    return true;
}

/* Returns false if the pass must end before the record. */
static bool offer(struct partition *partition, const struct record_stream *stream,
                  const struct stream_entry *entry)
{
    struct stored_record record = record_of(partition, entry);
    if (entry->offset >= partition->flows.scanned)
        note_scanned(partition, stream, &record);
    admission_batch_note_sender(&partition->batch, record.headers.correlation, entry->offset);
    struct flow_key key = flow_key_of(record.value);
    enum flow_action action = flow_table_offer(&partition->flows, &key, entry->offset);
    return action == FLOW_GO_ON || (action == FLOW_ADMIT && admit(partition, stream, entry, &record, &key));
}

/* The loop serves its other events first. */
static void continue_soon(const struct partition *partition)
{
    trigger_after(partition->context->pump_all, 0);
}

static enum pass_end offer_entries(struct partition *partition, struct record_stream *stream, int64_t from,
                                   pass_condition_fn *goes_on)
{
    for (int count = 0; count < MAX_PASS_RECORDS; count++) {
        if (!goes_on(partition))
            return PASS_IS_OVER;
        const struct stream_entry *entry = pass_has_room(partition) ? pass_peek(partition, stream) : NULL;
        if (!entry)
            return PASS_WAITS;
        if (entry->offset > stream->position)
            deleted_records_note_gap(partition, stream, entry->offset);
        if (entry->kind == ENTRY_END) {
            note_end(partition, entry->offset);
            record_stream_take(stream);
            return PASS_AT_END;
        }
        if (entry->offset < MAX(from, stream->position))
            return PASS_WENT_BACK;
        if (!offer(partition, stream, entry))
            return PASS_WAITS;
        record_stream_take(stream);
    }
    continue_soon(partition);
    return PASS_WAITS;
}

enum pass_end pass_run(struct partition *partition, struct record_stream *stream, int64_t from,
                       pass_condition_fn *goes_on)
{
    flow_table_begin_pass(&partition->flows, from);
    enum pass_end end = offer_entries(partition, stream, from, goes_on);
    flow_table_end_pass(&partition->flows, stream->position);
    deleted_records_count_rest(partition);
    return end;
}

/* Returns whether it has admitted the record. */
static bool admit_if_cancelled(struct partition *partition, const struct stream_entry *entry)
{
    struct stored_record record = record_of(partition, entry);
    struct flow_key key = flow_key_of(record.value);
    if (!flow_table_is_deferred(&partition->flows, &key, entry->offset))
        return false;
    AUTO_CHECKED struct checked_record checked;
    check_record(partition, entry, &record, &checked);
    if (!read_ahead_wants(&partition->ahead, checked.tag.data, entry->offset))
        return false;
    flow_table_admit_ahead(&partition->flows, &key, entry->offset,
                           add_to_batch(partition, &record, &key, &checked));
    return true;
}

void pass_read_ahead(struct partition *partition, struct record_stream *stream)
{
    struct scanned_range range = read_ahead_begin(&partition->ahead, &partition->filters);
    int64_t scanned = partition->flows.scanned, last_found = NO_OFFSET;
    const struct stream_entry *entry;
    int count = 0;
    for (; count < MAX_PASS_RECORDS && !range.is_last && range.to < scanned && pass_has_room(partition) &&
           read_ahead_has_room(&partition->flows) && (entry = pass_peek(partition, stream));
         count++) {
        if (entry->kind == ENTRY_RECORD && entry->offset >= range.to && admit_if_cancelled(partition, entry))
            last_found = entry->offset;
        record_stream_take(stream);
        read_ahead_note_read(&partition->ahead, &range, MIN(stream->position, scanned));
    }
    /* The read-ahead has room again when these jobs have finished, and must hear of that at once. */
    if (last_found != NO_OFFSET)
        admission_batch_await(&partition->batch, last_found);
    if (range.to > range.from || range.is_last)
        partition->batch.read_ahead = range;
    else if (count == MAX_PASS_RECORDS)
        continue_soon(partition);
}
