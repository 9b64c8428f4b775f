#include "client/lib/recording.h"

#include "client/lib/monitor.h"
#include "client/lib/records.h"
#include "client/lib/resumption.h"

enum {
    MAX_BATCHES = 1024, /* each costs a few round trips */
};

static void batch_destroy(struct batch *batch)
{
    json_decref(batch->record);
    json_decref(batch->registry_ends);
    ledger_release(&batch->ledger);
    free(batch);
}

DEFINE_CLEANUP(struct batch *, batch_destroy)

void recording_destroy(struct recording *recording)
{
    if (!recording)
        return;
    for (struct batch *batch; (batch = SLIST_FIRST(&recording->batches)); batch_destroy(batch))
        SLIST_REMOVE_HEAD(&recording->batches, link);
    registry_close(&recording->registry);
    spool_close(&recording->spool);
    free(recording);
}

struct batch *recording_find(const struct recording *recording, const struct batch_key *key)
{
    struct batch *batch;
    SLIST_FOREACH(batch, &recording->batches, link)
    if (slice_equal(batch_key_slice(&batch->key), batch_key_slice(key)))
        break;
    return batch;
}

/* What no retry would mend ends the recording, so that the caller may go on without it. */
static int give_up_if_final(struct recording *recording, struct error *error)
{
    if (error->number != ENOENT && error->number != EACCES && error->number != EMFILE) {
        error->number = error->number == EAGAIN ? EHOSTUNREACH : error->number; /* not the caller's EAGAIN */
        return -error->number;
    }
    recording->has_ended = true;
    error->number = ENOTSUP;
    return error_wrap(error, "cannot keep a record of the batch");
}

static int start(struct recording *recording, struct batch *batch, struct batch_name name,
                 struct error *error)
{
    struct registry *registry = &recording->registry;
    if (recording->batch_count == MAX_BATCHES)
        return error_set(error, EMFILE, "one client records at most %d labels", MAX_BATCHES);
    if (!registry->survey.kafka && registry_open(registry, recording->settings, error) < 0)
        return -error->number;
    if (recording->batch_count == 0 && registry_ensure(registry, error) < 0)
        return -error->number;
    if (recording->resumes && resumption_find_jobs(recording, batch, error) < 0)
        return -error->number;
    if (!batch->record)
        batch->record = batch_record_new(name, error);
    return batch->record ? 0 : -error->number;
}

int recording_batch(struct recording *recording, struct batch_name name, struct batch **batch,
                    struct error *error)
{
    struct batch_key key = batch_key_of(name);
    struct batch *found = recording_find(recording, &key);
    if (!found) {
        CLEANUP(batch_destroy_at) struct batch *made = calloc(1, sizeof *made);
        if (!made)
            return error_no_memory(error);
        made->key = key;
        if (start(recording, made, name, error) < 0)
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see CLEANUP */
            return give_up_if_final(recording, error);
        found = TAKE_PTR(made);
        SLIST_INSERT_HEAD(&recording->batches, found, link);
        recording->batch_count++;
    }
    *batch = found;
    return 0;
}

static int note_end(const struct recording *recording, json_t *ends_by_topic, const char *topic,
                    struct error *error)
{
    json_t *ends = NULL;
    if (survey_offsets(&recording->registry.survey, topic, RD_KAFKA_OFFSET_END, &ends, error) < 0)
        return -error->number;
    return json_object_set_new(ends_by_topic, topic, ends) < 0 ? error_no_memory(error) : 0;
}

/* If the record lacks the topic, it gains it and is due to be written. */
static int use_topic(const struct recording *recording, struct batch *batch, const char *part,
                     const char *topic, struct error *error)
{
    json_t *starts = json_member(batch->record, part);
    if (json_member(starts, topic) || json_object_size(starts) >= MAX_WATCHED_TOPICS)
        return 0;
    json_decref(TAKE_PTR(batch->registry_ends));
    return note_end(recording, starts, topic, error);
}

static int cover(struct recording *recording, struct batch *batch, const struct outgoing *job,
                 struct error *error)
{
    const struct topic_names *topics = &recording->topics;
    const char *reply_to = reply_topic_of(job->object);
    if (use_topic(recording, batch, "jobs", topics->of[topic_of_queue(job->queue)], error) < 0 ||
        use_topic(recording, batch, "results", topics->of[TOPIC_RESULTS], error) < 0)
        return -error->number;
    if (reply_to && use_topic(recording, batch, "results", reply_to, error) < 0)
        return error->number == EACCES ? 0 : -error->number; /* the transport rejects such a job */
    if (batch->registry_ends)
        return 0;
    json_object_set_new(batch->record, "size", json_null());
    json_object_del(batch->record, "job_ends");
    const struct registry *registry = &recording->registry;
    if (registry_write(registry, &batch->key, batch->record, error) < 0)
        return -error->number;
    return survey_offsets(&registry->survey, registry->topic, RD_KAFKA_OFFSET_END, &batch->registry_ends,
                          error);
}

int recording_cover(struct recording *recording, struct batch *batch, const struct outgoing *job,
                    struct error *error)
{
    return cover(recording, batch, job, error) < 0 ? give_up_if_final(recording, error) : 0;
}

/* Returns 1 if another client has used the label since, whose record must then stay. */
static int is_superseded(const struct recording *recording, struct batch *batch, struct error *error)
{
    AUTO_JSON json_t *latest = NULL;
    if (batch->registry_ends &&
        registry_refresh(&recording->registry, &batch->key, &batch->registry_ends, &latest, error) < 0)
        return error->number == EPROTO ? 1 : error->number == EACCES ? 0 : -error->number;
    return latest && !batch_record_is_same(latest, batch->record);
}

static int seal(const struct recording *recording, struct batch *batch, struct error *error)
{
    int status = is_superseded(recording, batch, error);
    if (status != 0)
        return status;
    json_t *ends = json_object(), *starts;
    if (json_object_set_new(batch->record, "job_ends", ends) < 0 ||
        json_object_set_new(batch->record, "size",
                            json_integer((json_int_t)batch->sent + (json_int_t)batch->ledger.count)))
        return error_no_memory(error);
    const char *topic;
    json_object_foreach (json_member(batch->record, "jobs"), topic, starts)
        if (note_end(recording, ends, topic, error) < 0)
            return -error->number;
    return registry_write(&recording->registry, &batch->key, batch->record, error);
}

int recording_end(struct recording *recording, struct error *error)
{
    struct batch *batch;
    SLIST_FOREACH(batch, &recording->batches, link)
    if (seal(recording, batch, error) < 0)
        return -error->number;
    recording->has_ended = true;
    return 0;
}
