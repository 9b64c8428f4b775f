#include "client/lib/recording.h"

#include "client/lib/monitor.h"
#include "client/lib/ownership.h"
#include "client/lib/records.h"
#include "client/lib/resumption.h"

enum {
    MAX_BATCHES = 1024, /* each costs a few round trips */
};

static void batch_destroy(struct batch *batch)
{
    json_decref(batch->record);
    registry_entry_release(&batch->stored);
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

struct batch *recording_find(const struct recording *recording, struct slice key)
{
    struct batch *batch;
    SLIST_FOREACH(batch, &recording->batches, link)
    if (slice_equal(batch_key_slice(&batch->key), key))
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
    if (recording->batch_count == 0 &&
        (registry_ensure(registry, error) < 0 || token_generate(recording->token, error) < 0))
        return -error->number;
    if (recording->resumes && resumption_find_jobs(recording, batch, error) < 0)
        return -error->number;
    if (!batch->record && !(batch->record = batch_record_new(name, error)))
        return -error->number;
    batch_record_format_mark(batch->record, batch->mark);
    return 0;
}

int recording_batch(struct recording *recording, struct batch_name name, struct batch **batch,
                    struct error *error)
{
    struct batch_key key = batch_key_of(name);
    struct batch *found = recording_find(recording, batch_key_slice(&key));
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
    batch->is_changed = true;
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
    if (batch->is_claimed && !batch->is_changed)
        return batch->needs_check || batch->is_superseded ? ownership_check(recording, batch, error) : 0;
    json_object_set_new(batch->record, "size", json_null());
    json_object_del(batch->record, "job_ends");
    return ownership_write(recording, batch, error);
}

int recording_cover(struct recording *recording, struct batch *batch, const struct outgoing *job,
                    struct error *error)
{
    return cover(recording, batch, job, error) < 0 ? give_up_if_final(recording, error) : 0;
}

void recording_note_taken(struct recording *recording, struct batch *batch, struct whereabouts whereabouts)
{
    /* With many labels, each write would first have to read what the others had written. */
    if (recording->batch_count > 1 || json_member(batch->record, "first_job"))
        return;
    json_object_set_new(batch->record, "first_job",
                        json_pack("{ss si sI}", "topic", whereabouts.topic, "partition",
                                  (int)whereabouts.partition, "offset", (json_int_t)whereabouts.offset));
    recording->newly_started = batch;
}

void recording_write_first_job(struct recording *recording)
{
    struct batch *batch = TAKE_PTR(recording->newly_started);
    struct error ignored; /* the next write meets the same failure, and reports it */
    if (batch && !recording->has_ended)
        ownership_write(recording, batch, &ignored);
}

static int seal(const struct recording *recording, struct batch *batch, struct error *error)
{
    json_int_t size = (json_int_t)batch->sent + (json_int_t)batch->ledger.count;
    if (!batch->is_claimed && !batch->is_superseded && batch_record_size(batch->record) == size)
        return 0;
    json_t *ends = json_object(), *starts;
    if (json_object_set_new(batch->record, "job_ends", ends) < 0 ||
        json_object_set_new(batch->record, "size", json_integer(size)) < 0)
        return error_no_memory(error);
    const char *topic;
    json_object_foreach (json_member(batch->record, "jobs"), topic, starts)
        if (note_end(recording, ends, topic, error) < 0)
            return -error->number;
    return ownership_write(recording, batch, error);
}

int recording_end(struct recording *recording, struct error *error)
{
    struct batch *batch, *superseded = NULL;
    SLIST_FOREACH(batch, &recording->batches, link)
    {
        int status = seal(recording, batch, error);
        if (status == -ESTALE)
            superseded = batch;
        else if (status < 0)
            return status;
    }
    recording->has_ended = true;
    return superseded ? ownership_check(recording, superseded, error) : 0;
}
