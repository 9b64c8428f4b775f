/*
 * Each partition has a queue of its own in librdkafka. A full window simply leaves it alone, and librdkafka
 * stops fetching once it holds a little: unlike pausing, that drops nothing and needs no new fetch to resume.
 *
 * One batch at a time is on its way to Redis. It is kept until Redis has answered, and sent again if need be.
 */
#include "dispatcher/partition.h"

#include "common/base/alloc.h"
#include "common/log/log.h"
#include "dispatcher/screening.h"

#include <inttypes.h>

enum {
    /* Redis does nothing else while it admits a batch. */
    MAX_BATCH_JOBS = 128,
    MAX_BATCH_BYTES = 1 << 20,
    NAME_SIZE = TOPIC_NAME_SIZE + 16,
};

struct batch {
    struct command records;
    int64_t jobs;
    int64_t bytes;
    int64_t end; /* the position once it is admitted */
};

struct partition {
    struct partition_context *context;
    enum topic topic;
    int32_t index;
    uint64_t serial;
    char name[NAME_SIZE];
    rd_kafka_queue_t *queue;

    bool adopted;
    struct offsets offsets;
    struct window window;
    bool window_is_stale;
    bool has_read;
    bool has_sessions;

    rd_kafka_message_t *held_back; /* a session's job at the ceiling */
    struct batch batch;
    bool admitting;
    bool topic_was_deleted;
    bool destroyed; /* it waits for the answer to its batch */
};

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
    const char *without_namespace = topic_name(partition) + strlen(context->settings->namespace) + 1;
    snprintf(partition->name, sizeof partition->name, "%s:%" PRId32, without_namespace, index);
    open_queue(partition);
    return partition;
}

static void drop_unsent(struct partition *partition)
{
    if (partition->held_back)
        rd_kafka_message_destroy(TAKE_PTR(partition->held_back));
    command_release(&partition->batch.records);
    partition->batch = (struct batch){0};
}

void partition_destroy(struct partition *partition)
{
    drop_unsent(partition);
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

bool partition_is_waiting_for_redis(const struct partition *partition)
{
    return partition->admitting;
}

/* With no timeout it does not wait, and what was fetched before it is never delivered. */
static void seek(struct partition *partition, int64_t offset)
{
    rd_kafka_topic_t *topic =
        alloc_checked(rd_kafka_topic_new(partition->context->consumer, topic_name(partition), NULL));
    rd_kafka_seek(topic, partition->index, offset, 0);
    rd_kafka_topic_destroy(topic);
}

void partition_reclaim_queue(struct partition *partition, int64_t offset)
{
    rd_kafka_queue_destroy(partition->queue);
    open_queue(partition);
    seek(partition, offset);
}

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
    memcpy(record.source.topic, topic_name(partition), TOPIC_NAME_SIZE);
    return record;
}

/* Returns false if the record has to wait for a higher ceiling. */
static bool add_to_batch(struct partition *partition, const rd_kafka_message_t *message)
{
    struct stored_record record = record_of(partition, message);
    CLEANUP(screened_release) struct screened screened;
    screen_record(partition->context->settings, &record, &screened);
    bool in_session = screened.is_good && job_is_in_session(&screened.job);
    partition->has_sessions |= in_session;
    if (in_session && !offsets_is_below_ceiling(&partition->offsets, message->offset))
        return false;

    struct admission admission = {
        .record = &record,
        .job = screened.is_good ? &screened.job : NULL,
        .outcome = buffer_slice(&screened.outcome),
        .topic = partition->topic,
        .needs = screened.needs.data,
        .may_have_run = in_session && offsets_may_have_run(&partition->offsets, message->offset),
    };
    struct batch *batch = &partition->batch;
    batch->bytes += store_batch_add(&batch->records, &admission);
    batch->jobs++;
    batch->end = message->offset + 1;
    offsets_note_sent(&partition->offsets, message->offset);
    return true;
}

static void note_end(struct partition *partition, int64_t end)
{
    offsets_note_end(&partition->offsets, end);
    /* Transaction markers take offsets too, and the commit should pass them. */
    if (partition->batch.jobs > 0)
        partition->batch.end = end;
    else
        partition->offsets.position = end;
}

static rd_kafka_message_t *next_record(struct partition *partition)
{
    if (partition->held_back)
        return offsets_is_below_ceiling(&partition->offsets, partition->held_back->offset)
                   ? TAKE_PTR(partition->held_back)
                   : NULL;

    for (rd_kafka_message_t *message; (message = rd_kafka_consume_queue(partition->queue, 0));) {
        if (!message->err) {
            partition->has_read = true;
            offsets_note_read(&partition->offsets, message->offset);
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

static bool has_room(const struct partition *partition)
{
    const struct settings *settings = partition->context->settings;
    const struct batch *batch = &partition->batch;
    return batch->jobs < MAX_BATCH_JOBS && batch->bytes < MAX_BATCH_BYTES &&
           partition->window.jobs + batch->jobs < settings->window_jobs &&
           partition->window.bytes + batch->bytes < settings->window_bytes;
}

static void fill_batch(struct partition *partition)
{
    for (rd_kafka_message_t *message; has_room(partition) && (message = next_record(partition));) {
        if (!add_to_batch(partition, message)) {
            partition->held_back = message;
            break;
        }
        rd_kafka_message_destroy(message);
    }
    if (partition->has_sessions && offsets_wants_higher_ceiling(&partition->offsets))
        trigger_soon(partition->context->commit_wanted);
}

static void on_admitted(void *context, const struct window *window)
{
    struct partition *partition = context;
    partition->admitting = false;
    if (partition->destroyed) {
        free(partition);
        return;
    }
    if (!window) {
        partition->window_is_stale = true;
        return;
    }
    if (partition->batch.jobs > 0)
        partition->offsets.position = partition->batch.end;
    partition->offsets.lowest_unfinished = window->lowest_unfinished;
    partition->window = *window;
    command_release(&partition->batch.records);
    partition->batch = (struct batch){0};
    partition_pump(partition);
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
        adopt(partition, &(struct commit){.offset = NO_OFFSET});
        seek(partition, RD_KAFKA_OFFSET_BEGINNING);
        trigger_soon(partition->context->commit_wanted);
    } else if (strcmp(partition->offsets.generation, generation) != 0) {
        drop_unsent(partition);
        offsets_change_generation(&partition->offsets, generation);
        partition->window = (struct window){0};
        /* Before the first record it is where it should be, and may not be ready to seek. */
        if (partition->has_read)
            seek(partition, partition->offsets.position);
        trigger_soon(partition->context->commit_wanted);
    }
}

void partition_pump(struct partition *partition)
{
    const struct member *member = partition->context->member;
    if (!partition->adopted || partition->admitting || !store_is_joined(member->store))
        return;
    recover(partition);
    if (partition->batch.jobs == 0 && !member->stopping)
        fill_batch(partition);
    if (!TAKE_AND_LEAVE(partition->window_is_stale, false) && partition->batch.jobs == 0)
        return;
    partition->admitting = true;
    store_admit(member->store, partition->context->settings, partition->name, partition->offsets.after_loss,
                &partition->batch.records, on_admitted, partition);
}

void partition_refresh(struct partition *partition)
{
    partition->window_is_stale |= partition->window.jobs > 0;
    partition_pump(partition);
}

struct commit_slip partition_write_slip(const struct partition *partition, bool is_last)
{
    bool is_current = partition->adopted && !partition->topic_was_deleted;
    return (struct commit_slip){
        .topic = topic_name(partition),
        .index = partition->index,
        .serial = partition->serial,
        .expects_commit = is_current && partition->offsets.confirmed.offset != NO_OFFSET,
        .wants_commit = is_current,
        .wanted = offsets_next_commit(&partition->offsets, is_last),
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
    }
    partition_pump(partition);
}

bool partition_has_news(const struct partition *partition)
{
    struct commit next = offsets_next_commit(&partition->offsets, false);
    return !partition->adopted || !commit_equal(&next, &partition->offsets.confirmed);
}
