#include "client/lib/resumption.h"

#include "client/lib/ownership.h"
#include "client/lib/records.h"

struct search {
    struct recording *recording;
    struct batch *batch;
    struct buffer epochs[JOB_TOPIC_COUNT]; /* an int64_t for each partition: the highest epoch so far */
    bool keeps_results;
};

static void search_release(struct search *search)
{
    for (int i = 0; i < JOB_TOPIC_COUNT; i++)
        buffer_release(&search->epochs[i]);
}

/* JOB_TOPIC_COUNT for any other. */
static enum topic job_topic_named(const struct recording *recording, const char *name)
{
    enum topic topic = TOPIC_JOBS;
    while (topic < JOB_TOPIC_COUNT && strcmp(recording->topics.of[topic], name) != 0)
        topic++;
    return topic;
}

static int cannot_resume(const char *topic, struct error *error)
{
    return error_set(error, ENODATA,
                     "the batch cannot be resumed: Kafka has deleted records of %s since it began", topic);
}

/* Returns 1 if a later epoch has come before, which is how the dispatcher decides that a job is void. */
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
    struct search *search = context;
    struct batch *batch = search->batch;
    enum topic topic = job_topic_named(search->recording, rd_kafka_topic_name(record->rkt));
    struct sender sender = sender_of(record);
    if (topic == JOB_TOPIC_COUNT || (sender.text.data && !batch_record_has_sender(batch->record, &sender)))
        return 0;
    int status =
        sender.text.data ? note_epoch(&search->epochs[topic], record->partition, sender.epoch, error) : 0;
    if (status != 0)
        return status;

    struct slice text = {record->payload, record->len};
    struct batch_key key = batch_key_in(text);
    if (!slice_equal(batch_key_slice(&key), batch_key_slice(&batch->key)))
        return 0;
    struct entry place = {.topic = (uint8_t)topic,
                          .partition = record->partition,
                          .offset = record->offset,
                          .timestamp = (uint16_t)rd_kafka_message_timestamp(record, NULL)};
    return ledger_add(&batch->ledger, text, place, error);
}

static int start_reading(struct replay *replay, json_t *starts, struct error *error)
{
    if (replay_add_all(replay, starts, error) < 0)
        return -error->number;
    return replay->trimmed ? cannot_resume(replay->trimmed, error) : 0;
}

/* The claim comes well before the fence, so that a sender that is alive has stopped by then. */
static int take_over(struct replay *replay, struct search *search, struct error *error)
{
    struct batch *batch = search->batch;
    batch->was_unfinished = true;
    if (json_object_set_new(batch->record, "epoch", json_integer(batch_record_epoch(batch->record) + 1)) < 0)
        return error_no_memory(error);
    if (ownership_write(search->recording, batch, error) < 0 ||
        replay_catch_up(replay, note_job, search, error) < 0 ||
        ownership_fence(search->recording, batch, error) < 0)
        return -error->number;
    return replay_note_ends(replay, error);
}

/* Retention may have caught up with the reader, and a re-created topic has none of the jobs. */
static int check_ledger(const struct recording *recording, const struct batch *batch, struct error *error)
{
    const char *topic;
    json_t *starts;
    json_object_foreach (json_member(batch->record, "jobs"), topic, starts) {
        AUTO_JSON json_t *oldest = NULL;
        if (survey_offsets(&recording->registry.survey, topic, RD_KAFKA_OFFSET_BEGINNING, &oldest, error) < 0)
            return -error->number;
        for (int32_t i = 0; (size_t)i < json_array_size(oldest); i++)
            if (offset_in(oldest, i) > offset_in(starts, i))
                return cannot_resume(topic, error);
    }
    const json_t *first = json_member(batch->record, "first_job");
    topic = json_string_value(json_member(first, "topic"));
    if (topic && !ledger_find(&batch->ledger, job_topic_named(recording, topic),
                              (int32_t)json_int64(json_member(first, "partition"), 0),
                              json_int64(json_member(first, "offset"), 0)))
        return cannot_resume(topic, error);
    return (int64_t)batch->ledger.count < batch_record_size(batch->record)
               ? cannot_resume("its job topics", error)
               : 0;
}

int resumption_find_jobs(struct recording *recording, struct batch *batch, struct error *error)
{
    int status = registry_refresh(&recording->registry, &batch->key, &batch->stored, error);
    if (status < 0 || !batch->stored.record)
        return status;
    if (!batch_id_is_valid(json_slice(json_member(batch->stored.record, "id"))))
        return error_set(error, EPROTO,
                         "the batch cannot be resumed: its id is not 1 to %d letters and digits",
                         BATCH_ID_SIZE - 1);
    if (!(batch->record = json_deep_copy(batch->stored.record)))
        return error_no_memory(error);

    AUTO_REPLAY struct replay replay = {.survey = &recording->registry.survey};
    CLEANUP(search_release) struct search search = {.recording = recording, .batch = batch};
    if (start_reading(&replay, json_member(batch->record, "jobs"), error) < 0 ||
        (batch_record_size(batch->record) < 0 && take_over(&replay, &search, error) < 0) ||
        replay_catch_up(&replay, note_job, &search, error) < 0 || ledger_close(&batch->ledger, error) < 0 ||
        check_ledger(recording, batch, error) < 0)
        return -error->number;
    if (json_object_set_new(batch->record, "unmarked_ends", replay_positions(&replay)) < 0)
        return error_no_memory(error);
    return batch->was_unfinished ? ownership_write(recording, batch, error) : 0;
}

static struct entry *entry_at(const struct recording *recording, const struct batch *batch,
                              const struct source *source)
{
    struct entry *entry = ledger_find(&batch->ledger, job_topic_named(recording, source->topic),
                                      source->partition, source->offset);
    return entry && (source->timestamp < 0 || entry->timestamp == (uint16_t)source->timestamp) ? entry : NULL;
}

int resumption_offer(struct recording *recording, struct slice result, uint64_t *number, struct error *error)
{
    struct batch_key key = batch_key_in(result);
    const struct batch *batch = recording_find(recording, batch_key_slice(&key));
    struct source source;
    if (!batch || !source_in(result, &source))
        return 0;
    struct entry *entry = entry_at(recording, batch, &source);
    if (entry && (entry->flags & ENTRY_AWAITED)) {
        *number = entry->value;
        return 1;
    }
    if (!entry || entry->flags != 0)
        return 0;
    if (spool_put(&recording->spool, result, &entry->value, error) < 0)
        return -error->number;
    entry->flags = ENTRY_SPOOLED;
    return 0;
}

/* A result of an earlier sender's job that is not in the ledger shows that the job's topic was re-created. */
static int check_result(const struct search *search, const rd_kafka_message_t *record, struct error *error)
{
    const struct batch *batch = search->batch;
    struct slice result = {record->payload, record->len};
    struct sender sender = sender_of(record);
    struct source source;
    if (batch->was_unfinished && batch_record_has_sender(batch->record, &sender) &&
        sender.epoch < batch_record_epoch(batch->record) && source_in(result, &source) &&
        batch_record_covers(batch->record, &source, &sender) && !is_superseded_result(result) &&
        !entry_at(search->recording, batch, &source))
        return cannot_resume(source.topic, error);
    return 0;
}

static int note_result(void *context, const rd_kafka_message_t *record, struct error *error)
{
    const struct search *search = context;
    if (!is_labelled_result(record))
        return 0;
    int status = check_result(search, record, error);
    if (status < 0 || !search->keeps_results)
        return status;
    uint64_t number; /* of another batch's ticket, to which the transport brings this record too */
    return resumption_offer(search->recording, (struct slice){record->payload, record->len}, &number, error);
}

int resumption_find_results(struct recording *recording, struct batch *batch, bool keeps, struct error *error)
{
    /* The transport starts first, so that no result falls between the two. */
    json_t *starts_by_topic = json_member(batch->record, "results"), *starts;
    const char *topic;
    json_object_foreach (starts_by_topic, topic, starts)
        if (keeps && recording->transport->follow(recording->transport, topic, error) < 0)
            return -error->number;
    AUTO_REPLAY struct replay replay = {.survey = &recording->registry.survey};
    struct search search = {.recording = recording, .batch = batch, .keeps_results = keeps};
    int status = (keeps ? start_reading : replay_add_all)(&replay, starts_by_topic, error);
    if (status < 0 || (status = replay_catch_up(&replay, note_result, &search, error)) < 0)
        return status;
    batch->has_read_results = true;
    batch->has_earlier_results = keeps;
    return 0;
}
