#include "dispatcher/reading.h"

#include "common/base/clock.h"
#include "common/log/log.h"
#include "dispatcher/screening.h"

enum {
    /* Redis does nothing else while it admits a batch, and the dispatcher nothing while it reads one. */
    MAX_BATCH_JOBS = 128,
    MAX_BATCH_BYTES = 1 << 20,
    MAX_STRETCH_RECORDS = 512,
};

#define AUTO_SCREENED CLEANUP(screened_release)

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

static struct stored_record record_of(const struct partition *partition, const rd_kafka_message_t *message)
{
    struct stored_record record = {
        .source = {.partition = partition->index,
                   .offset = message->offset,
                   .timestamp = rd_kafka_message_timestamp(message, NULL)},
        .headers = {echoed_header(message, HEADER_TRACEPARENT), echoed_header(message, HEADER_CORRELATION)},
        .value = {message->payload, message->len},
    };
    memcpy(record.source.topic, partition->context->topics.of[partition->topic], TOPIC_NAME_SIZE);
    return record;
}

static void add_screened(struct partition *partition, const struct stored_record *record,
                         const struct screened *screened)
{
    struct admission admission = {
        .record = record,
        .job = screened->is_good ? &screened->job : NULL,
        .outcome = buffer_slice(&screened->outcome),
        .topic = partition->topic,
        .needs = screened->needs.data,
        .tag = screened->tag.data,
        .may_have_run = screened->is_good && job_is_in_session(&screened->job) &&
                        offsets_may_have_run(&partition->offsets, record->source.offset),
    };
    batch_add(&partition->batch, partition->context->settings, &admission);
}

/* Returns false if the record has to wait for a higher ceiling, as all do that must not take effect twice. */
static bool add_to_batch(struct partition *partition, const rd_kafka_message_t *message)
{
    struct stored_record record = record_of(partition, message);
    AUTO_SCREENED struct screened screened;
    screen_record(partition->context->settings, &record, &screened);
    bool is_cancel = screened.is_good && screened.job.op->id == OP_ID_cancel;
    bool needs_ceiling = is_cancel || (screened.is_good && job_is_in_session(&screened.job));
    partition->needs_ceiling |= needs_ceiling;
    if (needs_ceiling && !offsets_is_below_ceiling(&partition->offsets, message->offset))
        return false;

    /* When it was first read went with Redis's data. Its own time is the nearest that spares later jobs. */
    if (is_cancel && offsets_may_have_run(&partition->offsets, message->offset))
        partition->cancels_as_of_ms = record.source.timestamp;
    add_screened(partition, &record, &screened);
    partition->batch_end = message->offset + 1;
    offsets_note_sent(&partition->offsets, message->offset);
    return true;
}

static void note_end(struct partition *partition, int64_t end)
{
    if (partition->scout.is_ahead) {
        scout_note_read(&partition->scout, end);
        return;
    }
    offsets_note_end(&partition->offsets, end);
    /* Transaction markers take offsets too, and the commit should pass them. */
    if (partition->batch.jobs > 0)
        partition->batch_end = end;
    else
        partition->offsets.position = end;
}

static rd_kafka_message_t *consume(struct partition *partition)
{
    for (rd_kafka_message_t *message; (message = rd_kafka_consume_queue(partition->queue, 0));) {
        if (!message->err) {
            partition->has_read = true;
            return message;
        }
        if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
            note_end(partition, message->offset);
        else
            log_warning("cannot read %s: %s", partition->name, rd_kafka_message_errstr(message));
        rd_kafka_message_destroy(message);
    }
    return NULL;
}

/* Behind a backlog the end is long in coming, and a later owner would doubt jobs that were sent meanwhile. */
static void narrow_doubt(struct partition *partition, int64_t offset)
{
    int64_t start, end;
    if (offset < partition->offsets.reach &&
        !rd_kafka_get_watermark_offsets(partition->context->consumer,
                                        partition->context->topics.of[partition->topic], partition->index,
                                        &start, &end) &&
        end > offset)
        offsets_note_length(&partition->offsets, end);
}

static bool must_wait(const struct partition *partition)
{
    const struct offsets *offsets = &partition->offsets;
    return !offsets_has_commit(offsets) || partition->vouched_at_ms < partition->wants_round_after_ms ||
           (partition->is_at_ceiling && !offsets_is_below_ceiling(offsets, partition->held_back->offset));
}

static rd_kafka_message_t *next_record(struct partition *partition)
{
    struct pace *pace = &partition->context->paces[partition->topic];
    if (!partition->held_back) {
        if (!(partition->held_back = consume(partition)))
            return NULL;
        offsets_note_read(&partition->offsets, partition->held_back->offset);
        narrow_doubt(partition, partition->held_back->offset);
        partition->is_at_ceiling = false;
        partition->wants_round_after_ms =
            pace_note_record(pace, partition->held_back->offset, clock_monotonic_ms());
    }
    if (must_wait(partition)) {
        trigger_soon(partition->context->commit_wanted);
        return NULL;
    }
    pace_note_release(pace, clock_monotonic_ms());
    return TAKE_PTR(partition->held_back);
}

static bool has_room(const struct partition *partition, int64_t jobs_left, int64_t bytes_used)
{
    const struct batch *batch = &partition->batch;
    return batch->jobs < MAX_BATCH_JOBS && batch->bytes < MAX_BATCH_BYTES && batch->jobs < jobs_left &&
           bytes_used + batch->bytes < partition->context->settings->window_bytes &&
           partition->cancels_as_of_ms == AS_OF_NOW;
}

bool read_batch(struct partition *partition)
{
    int64_t jobs_left = partition->context->settings->window_jobs - partition->window.jobs;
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

static void add_if_vetoed(struct partition *partition, const rd_kafka_message_t *message)
{
    struct stored_record record = record_of(partition, message);
    AUTO_SCREENED struct screened screened;
    screen_record(partition->context->settings, &record, &screened);
    if (scout_is_looking_for(&partition->scout, screened.tag.data, message->offset))
        add_screened(partition, &record, &screened);
}

bool read_ahead(struct partition *partition)
{
    const struct stretch *stretch = &partition->scout.stretch;
    const struct window *window = &partition->window;
    for (int read = 0; read < MAX_STRETCH_RECORDS && !stretch->is_last &&
                       has_room(partition, MAX_SCOUTED_JOBS - window->jobs_beside, window->bytes_beside);
         read++) {
        rd_kafka_message_t *message = consume(partition);
        if (!message)
            break;
        add_if_vetoed(partition, message);
        scout_note_read(&partition->scout, message->offset + 1);
        rd_kafka_message_destroy(message);
    }
    return stretch->to > stretch->from || stretch->is_last;
}
