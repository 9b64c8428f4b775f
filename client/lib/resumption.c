#include "client/lib/resumption.h"

#include "client/lib/records.h"

enum {
    /* What a killed client had handed to its kernel still reaches Kafka, a moment later. */
    STRAGGLER_US = 1000000,
};

struct search {
    struct recording *recording;
    struct batch *batch;
};

/* JOB_TOPIC_COUNT for any other. */
static enum topic job_topic_named(const struct recording *recording, const char *name)
{
    enum topic topic = TOPIC_JOBS;
    while (topic < JOB_TOPIC_COUNT && strcmp(recording->topics.of[topic], name) != 0)
        topic++;
    return topic;
}

static int note_job(void *context, const rd_kafka_message_t *record, struct error *error)
{
    const struct search *search = context;
    struct slice text = {record->payload, record->len};
    struct batch_key key = batch_key_in(text);
    enum topic topic = job_topic_named(search->recording, rd_kafka_topic_name(record->rkt));
    if (topic == JOB_TOPIC_COUNT || !slice_equal(batch_key_slice(&key), batch_key_slice(&search->batch->key)))
        return 0;
    return ledger_add(&search->batch->ledger, text, topic, record->partition, record->offset, error);
}

static int read_whole(struct replay *replay, json_t *starts, replay_function *visit, void *context,
                      struct error *error)
{
    if (replay_add_all(replay, starts, error) < 0)
        return -error->number;
    if (replay->trimmed)
        return error_set(error, ENODATA,
                         "the batch cannot be resumed: Kafka has deleted records of %s since it began",
                         replay->trimmed);
    return replay_catch_up(replay, visit, context, error);
}

/* Reads on until a whole pause has brought no more of the batch. */
static int wait_for_stragglers(struct replay *replay, struct search *search, struct error *error)
{
    for (size_t known = SIZE_MAX; known != search->batch->ledger.count;) {
        known = search->batch->ledger.count;
        usleep(STRAGGLER_US);
        if (replay_note_ends(replay, error) < 0 || replay_catch_up(replay, note_job, search, error) < 0)
            return -error->number;
    }
    search->recording->has_waited_for_stragglers = true;
    return 0;
}

int resumption_find_jobs(struct recording *recording, struct batch *batch, struct error *error)
{
    AUTO_JSON json_t *ends = NULL;
    int status = registry_refresh(&recording->registry, &batch->key, &ends, &batch->record, error);
    if (status < 0 || !batch->record)
        return status;
    AUTO_REPLAY struct replay replay = {.survey = &recording->registry.survey};
    struct search search = {recording, batch};
    status = read_whole(&replay, json_member(batch->record, "jobs"), note_job, &search, error);
    if (status == 0 && batch_record_size(batch->record) < 0 && !recording->has_waited_for_stragglers)
        status = wait_for_stragglers(&replay, &search, error);
    return status < 0 ? status : ledger_close(&batch->ledger, error);
}

int resumption_offer(struct recording *recording, struct slice result, uint64_t *number, struct error *error)
{
    struct batch_key key = batch_key_in(result);
    const struct batch *batch = recording_find(recording, &key);
    struct source source;
    if (!batch || !source_in(result, &source))
        return 0;
    struct entry *entry = ledger_find(&batch->ledger, job_topic_named(recording, source.topic),
                                      source.partition, source.offset);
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

static int note_result(void *context, const rd_kafka_message_t *record, struct error *error)
{
    uint64_t number; /* of another batch's ticket, to which the transport brings this record too */
    return is_labelled_result(record)
               ? resumption_offer(context, (struct slice){record->payload, record->len}, &number, error)
               : 0;
}

int resumption_find_results(struct recording *recording, struct batch *batch, struct error *error)
{
    /* The transport starts first, so that no result falls between the two. */
    json_t *starts_by_topic = json_member(batch->record, "results"), *starts;
    const char *topic;
    json_object_foreach (starts_by_topic, topic, starts)
        if (recording->transport->follow(recording->transport, topic, error) < 0)
            return -error->number;
    AUTO_REPLAY struct replay replay = {.survey = &recording->registry.survey};
    int status = read_whole(&replay, starts_by_topic, note_result, recording, error);
    batch->has_earlier_results = status == 0;
    return status;
}
