#include "client/lib/batches/resumption.h"

#include "client/lib/batches/batch_inbox.h"
#include "client/lib/batches/ownership.h"
#include "common/base/temp_file.h"

#include <sys/uio.h>

struct batch_scan {
    struct batch_recording *recording;
    struct recorded_batch *batch;
    struct buffer epochs[JOB_TOPIC_COUNT]; /* an int64_t for each partition: the highest epoch so far */
    bool keeps_results;
    bool lacks_copy; /* a result was too large for the batch's inbox, or Kafka has deleted its copy */
};

static void scan_release(struct batch_scan *scan)
{
    for (int i = 0; i < JOB_TOPIC_COUNT; i++)
        buffer_release(&scan->epochs[i]);
}

static int cannot_resume(const char *topic, struct error *error)
{
    return error_set(error, ENODATA,
                     "the batch cannot be resumed: Kafka has deleted records of %s since it began", topic);
}

/* Returns 1 if a later epoch came earlier in the partition, which makes a job void for the dispatcher too. */
static int note_epoch(struct buffer *epochs, int32_t partition, int64_t epoch, struct error *error)
{
    while (!epochs->failed && epochs->size <= (size_t)partition * sizeof epoch)
        buffer_append(epochs, &(int64_t){0}, sizeof epoch);
    if (epochs->failed)
        return error_no_memory(error);
    int64_t *highest = (int64_t *)(void *)epochs->data + partition;
    if (epoch < *highest)
        return 1;
    *highest = epoch;
    return 0;
}

static int note_job(void *context, const rd_kafka_message_t *record, struct error *error)
{
    struct batch_scan *scan = context;
    struct recorded_batch *batch = scan->batch;
    enum topic topic = job_topic_named(&scan->recording->topics, rd_kafka_topic_name(record->rkt));
    struct sender sender = sender_of(record);
    if (topic == JOB_TOPIC_COUNT || (sender.text.data && !batch_record_has_sender(batch->record, &sender)))
        return 0;
    int status =
        sender.text.data ? note_epoch(&scan->epochs[topic], record->partition, sender.epoch, error) : 0;
    if (status != 0)
        return status;

    if (!batch_key_matches(&batch->key, value_of(record)))
        return 0;
    if (inbox_in(header_of(record, HEADER_CORRELATION)).partition != batch_inbox_of(batch->record))
        batch_inbox_drop(batch->record);
    struct indexed_job place = {.topic = (uint8_t)topic,
                                .partition = record->partition,
                                .offset = record->offset,
                                .timestamp = (uint16_t)rd_kafka_message_timestamp(record, NULL)};
    return job_index_add(&batch->index, value_of(record), place, error);
}

static int start_reading(struct replay *replay, json_t *starts, struct error *error)
{
    if (replay_add_all(replay, starts, error) < 0)
        return -error->number;
    return replay->trimmed ? cannot_resume(replay->trimmed, error) : 0;
}

/* The record is written well before the fence, so that a live sender has stopped by then. */
static int take_over(struct replay *replay, struct batch_scan *scan, struct error *error)
{
    struct recorded_batch *batch = scan->batch;
    batch->was_unfinished = true;
    if (json_object_set_new(batch->record, "epoch", json_integer(batch_record_epoch(batch->record) + 1)) < 0)
        return error_no_memory(error);
    if (ownership_write(scan->recording, batch, error) < 0 ||
        replay_catch_up(replay, note_job, scan, error) < 0 ||
        ownership_fence(scan->recording, batch, error) < 0)
        return -error->number;
    return replay_note_ends(replay, error);
}

/* Retention may have caught up with the reader, and a re-created topic has none of the jobs. */
static int check_none_deleted(const struct batch_recording *recording, const struct recorded_batch *batch,
                              struct error *error)
{
    const char *topic;
    json_t *starts;
    json_object_foreach (json_member(batch->record, "jobs"), topic, starts) {
        AUTO_JSON json_t *oldest = NULL;
        if (sync_kafka_offsets(&recording->batch_topic.kafka, topic, RD_KAFKA_OFFSET_BEGINNING, &oldest,
                               error) < 0)
            return -error->number;
        for (int32_t i = 0; (size_t)i < json_array_size(oldest); i++)
            if (offset_in(oldest, i) > offset_in(starts, i))
                return cannot_resume(topic, error);
    }
    const json_t *first = json_member(batch->record, "first_job");
    topic = json_member_string(first, "topic");
    if (topic && !job_index_find(&batch->index, job_topic_named(&recording->topics, topic),
                                 (int32_t)json_int64(json_member(first, "partition"), 0),
                                 json_int64(json_member(first, "offset"), 0)))
        return cannot_resume(topic, error);
    return (int64_t)batch->index.count < batch_record_size(batch->record)
               ? cannot_resume("its job topics", error)
               : 0;
}

/* This client's jobs go to the inbox of the earlier ones, as long as that has all of the batch's results. */
static int take_over_inbox(const struct batch_recording *recording, struct recorded_batch *batch,
                           struct error *error)
{
    int status = batch_inbox_is_intact(&recording->batch_topic.kafka, batch->record, error);
    if (status > 0)
        return recording->transport->follow_inbox(recording->transport, batch_inbox_of(batch->record), error);
    batch_inbox_drop(batch->record);
    return status;
}

int resumption_find_jobs(struct batch_recording *recording, struct recorded_batch *batch, struct error *error)
{
    int status = batch_topic_refresh(&recording->batch_topic, &batch->key, &batch->stored, error);
    if (status < 0 || !batch->stored.record)
        return status;
    if (!batch_id_is_valid(json_slice(json_member(batch->stored.record, "id"))))
        return error_set(error, EPROTO,
                         "the batch cannot be resumed: its id is not 1 to %d letters and digits",
                         BATCH_ID_SIZE - 1);
    if (!(batch->record = json_deep_copy(batch->stored.record)))
        return error_no_memory(error);
    if (batch_inbox_of(batch->record) == NO_INBOX)
        batch_inbox_drop(batch->record);

    AUTO_REPLAY struct replay replay = {.kafka = &recording->batch_topic.kafka};
    CLEANUP(scan_release) struct batch_scan scan = {.recording = recording, .batch = batch};
    if (start_reading(&replay, json_member(batch->record, "jobs"), error) < 0 ||
        (batch_record_size(batch->record) < 0 && take_over(&replay, &scan, error) < 0) ||
        replay_catch_up(&replay, note_job, &scan, error) < 0 || job_index_sort(&batch->index, error) < 0 ||
        check_none_deleted(recording, batch, error) < 0 || take_over_inbox(recording, batch, error) < 0)
        return -error->number;
    if (json_object_set_new(batch->record, "unmarked_ends", replay_positions(&replay)) < 0)
        return error_no_memory(error);
    return batch->was_unfinished ? ownership_write(recording, batch, error) : 0;
}

static struct indexed_job *entry_at(const struct batch_recording *recording,
                                    const struct recorded_batch *batch, const struct source *source)
{
    struct indexed_job *entry = job_index_find(
        &batch->index, job_topic_named(&recording->topics, source->topic), source->partition, source->offset);
    return entry && (source->timestamp < 0 || entry->timestamp == (uint16_t)source->timestamp) ? entry : NULL;
}

/* A saved result is its size, and then its text. */
static int save_result(struct batch_recording *recording, struct indexed_job *entry, struct slice text,
                       struct error *error)
{
    if (recording->saved_fd < 0 && (recording->saved_fd = temp_file_open(error)) < 0)
        return error_wrap(error, "for the results of jobs that were sent before");
    const struct iovec parts[] = {{&text.size, sizeof text.size}, {(void *)text.data, text.size}};
    size_t size = sizeof text.size + text.size;
    errno = ENOSPC; /* what a short write means */
    if (pwritev(recording->saved_fd, parts, LENGTH_OF(parts), (off_t)recording->saved_size) != (ssize_t)size)
        return error_errno(error, "cannot write earlier results to a temporary file");
    entry->flags = INDEXED_SAVED;
    entry->value = recording->saved_size;
    recording->saved_size += size;
    return 0;
}

static int load_result(int fd, uint64_t offset, struct buffer *text, struct error *error)
{
    size_t size;
    errno = EIO;
    if (pread(fd, &size, sizeof size, (off_t)offset) == sizeof size) {
        char *room = buffer_reserve(text, size);
        if (room && pread(fd, room, size, (off_t)(offset + sizeof size)) == (ssize_t)size) {
            buffer_resize(text, text->size + size);
            return 0;
        }
    }
    return error_errno(error, "cannot read an earlier result back from its temporary file");
}

int resumption_await(const struct batch_recording *recording, struct indexed_job *entry, uint64_t number,
                     struct buffer *result, struct error *error)
{
    if (entry->flags & INDEXED_SAVED)
        return load_result(recording->saved_fd, entry->value, result, error);
    entry->flags |= INDEXED_AWAITED;
    entry->value = number;
    return 0;
}

int resumption_offer(struct batch_recording *recording, struct slice result, uint64_t *number,
                     struct error *error)
{
    struct batch_key key = batch_key_in(result);
    const struct recorded_batch *batch = recording_find(recording, batch_key_slice(&key));
    struct source source;
    if (!batch || !source_in(result, &source))
        return 0;
    struct indexed_job *entry = entry_at(recording, batch, &source);
    if (entry && (entry->flags & INDEXED_AWAITED)) {
        *number = entry->value;
        return 1;
    }
    return entry && entry->flags == 0 ? save_result(recording, entry, result, error) : 0;
}

/* If an earlier sender's job has a result but is not in the index, the job's topic was re-created. */
static int check_result(const struct batch_scan *scan, const rd_kafka_message_t *record, struct error *error)
{
    const struct recorded_batch *batch = scan->batch;
    struct slice result = value_of(record);
    struct sender sender = sender_of(record);
    struct source source;
    if (batch->was_unfinished && batch_record_has_sender(batch->record, &sender) &&
        sender.epoch < batch_record_epoch(batch->record) && source_in(result, &source) &&
        batch_record_covers(batch->record, &source, &sender) && !is_superseded_result(result) &&
        !entry_at(scan->recording, batch, &source))
        return cannot_resume(source.topic, error);
    return 0;
}

static int note_result(void *context, const rd_kafka_message_t *record, struct error *error)
{
    struct batch_scan *scan = context;
    if (!is_labelled_result(record))
        return 0;
    if (is_empty_copy(record)) {
        struct sender sender = sender_of(record);
        scan->lacks_copy |= batch_record_has_sender(scan->batch->record, &sender);
        return 0;
    }
    int status = check_result(scan, record, error);
    if (status < 0 || !scan->keeps_results)
        return status;
    uint64_t number; /* of a job of another batch, which also gets this record from the transport */
    return resumption_offer(scan->recording, value_of(record), &number, error);
}

static int read_results(struct batch_scan *scan, bool from_inbox, struct error *error)
{
    /* The transport follows the topics before the replay starts, so that no result is missed by both. */
    struct batch_recording *recording = scan->recording;
    const char *topic;
    json_t *starts;
    json_object_foreach (json_member(scan->batch->record, "results"), topic, starts) {
        bool is_in_inbox = from_inbox && strcmp(topic, recording->topics.of[TOPIC_RESULTS]) == 0;
        if (scan->keeps_results && !is_in_inbox &&
            recording->transport->follow(recording->transport, topic, error) < 0)
            return -error->number;
    }
    AUTO_REPLAY struct replay replay = {.kafka = &recording->batch_topic.kafka};
    if (batch_inbox_replay_results(&replay, scan->batch->record, from_inbox, error) < 0)
        return -error->number;
    if (scan->keeps_results && replay.trimmed)
        return cannot_resume(replay.trimmed, error);
    int status = replay_catch_up(&replay, note_result, scan, error);
    scan->lacks_copy |= replay.has_gap;
    return status;
}

int resumption_find_results(struct batch_recording *recording, struct recorded_batch *batch, bool keeps,
                            struct error *error)
{
    struct batch_scan scan = {.recording = recording, .batch = batch, .keeps_results = keeps};
    bool from_inbox = batch_inbox_of(batch->record) != NO_INBOX &&
                      recording->transport->inbox(recording->transport) != NO_INBOX;
    int status = read_results(&scan, from_inbox, error);
    if (from_inbox && (status == -EACCES || (status == 0 && scan.lacks_copy)))
        status = read_results(&scan, false, error);
    if (status < 0)
        return status;
    batch->has_read_results = true;
    batch->has_earlier_results = keeps;
    return 0;
}
