#include "client/lib/batches/recording.h"

#include "client/lib/batches/batch_inbox.h"
#include "client/lib/batches/ownership.h"
#include "client/lib/batches/resumption.h"
#include "client/lib/transport/topic_watch.h"
#include "common/kafka/admin.h"

enum {
    MAX_BATCHES = 1024, /* each costs a few round trips */
};

static void batch_destroy(struct recorded_batch *batch)
{
    json_decref(batch->record);
    stored_batch_release(&batch->stored);
    job_index_release(&batch->index);
    free(batch);
}

DEFINE_CLEANUP(struct recorded_batch *, batch_destroy)

void recording_destroy(struct batch_recording *recording)
{
    if (!recording)
        return;
    for (struct recorded_batch *batch; (batch = SLIST_FIRST(&recording->batches)); batch_destroy(batch))
        SLIST_REMOVE_HEAD(&recording->batches, link);
    sync_kafka_close(&recording->batch_topic.kafka);
    close_at(&recording->saved_fd);
    free(recording);
}

/* A permanent failure ends the recording, so that the caller may go on without it. */
static int give_up_if_final(struct batch_recording *recording, struct error *error)
{
    if (error->number != ENOENT && error->number != EACCES && error->number != EMFILE) {
        error->number = error->number == EAGAIN ? EHOSTUNREACH : error->number; /* not the caller's EAGAIN */
        return -error->number;
    }
    recording->has_ended = true;
    error->number = ENOTSUP;
    return error_wrap(error, "cannot keep a record of the batch");
}

static int make_record(const struct batch_recording *recording, struct recorded_batch *batch,
                       struct batch_name name, struct error *error)
{
    if (!(batch->record = batch_record_new(name, error)))
        return -error->number;
    int32_t inbox = recording->transport->inbox(recording->transport);
    return inbox == NO_INBOX ? 0
                             : batch_inbox_add(&recording->batch_topic.kafka, batch->record, inbox, error);
}

static int start(struct batch_recording *recording, struct recorded_batch *batch, struct batch_name name,
                 struct error *error)
{
    struct batch_topic *batch_topic = &recording->batch_topic;
    if (recording->batch_count == MAX_BATCHES)
        return error_set(error, EMFILE, "one client records at most %d labels", MAX_BATCHES);
    if (!batch_topic->kafka.handle && batch_topic_open(batch_topic, recording->settings, error) < 0)
        return -error->number;
    if (recording->batch_count == 0 &&
        (kafka_ensure_compacted_topic(batch_topic->kafka.handle, recording->settings, batch_topic->name,
                                      error) < 0 ||
         token_generate(recording->token, error) < 0))
        return -error->number;
    if (recording->resumes && resumption_find_jobs(recording, batch, error) < 0)
        return -error->number;
    if (!batch->record && make_record(recording, batch, name, error) < 0)
        return -error->number;
    batch_record_format_mark(batch->record, batch->mark);
    return 0;
}

int recording_batch(struct batch_recording *recording, struct batch_name name, struct recorded_batch **batch,
                    struct error *error)
{
    struct batch_key key = batch_key_of(name);
    struct recorded_batch *found = recording_find(recording, batch_key_slice(&key));
    if (!found) {
        CLEANUP(batch_destroy_at) struct recorded_batch *made = calloc(1, sizeof *made);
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

/* Adds the topic to the record's "jobs" or "results", unless it is there already. */
static int use_topic(const struct batch_recording *recording, struct recorded_batch *batch, const char *part,
                     const char *topic, struct error *error)
{
    json_t *starts = json_member(batch->record, part);
    if (json_member(starts, topic) || json_object_size(starts) >= MAX_WATCHED_TOPICS)
        return 0;
    batch->is_changed = true;
    return sync_kafka_store_offsets(&recording->batch_topic.kafka, topic, RD_KAFKA_OFFSET_END, starts, topic,
                                    error);
}

static int cover(struct batch_recording *recording, struct recorded_batch *batch,
                 const struct outgoing_job *job, struct error *error)
{
    const struct topic_names *topics = &recording->topics;
    const char *reply_to = reply_topic_of(job->object);
    if (use_topic(recording, batch, "jobs", topics->of[topic_of_queue(job->queue)], error) < 0 ||
        use_topic(recording, batch, "results", topics->of[TOPIC_RESULTS], error) < 0)
        return -error->number;
    if (reply_to && use_topic(recording, batch, "results", reply_to, error) < 0)
        return error->number == EACCES ? 0 : -error->number; /* the transport rejects such a job */
    if (batch->is_owned && !batch->is_changed)
        return batch->needs_check || batch->is_superseded ? ownership_check(recording, batch, error) : 0;
    json_object_set_new(batch->record, "size", json_null());
    json_object_del(batch->record, "job_ends");
    return ownership_write(recording, batch, error);
}

int recording_cover(struct batch_recording *recording, struct recorded_batch *batch,
                    const struct outgoing_job *job, struct error *error)
{
    return cover(recording, batch, job, error) < 0 ? give_up_if_final(recording, error) : 0;
}

void recording_note_taken(struct batch_recording *recording, struct recorded_batch *batch,
                          struct job_position position)
{
    /* This is skipped for several labels, because each write would first read all the others' writes. */
    if (recording->batch_count > 1 || json_member(batch->record, "first_job"))
        return;
    json_object_set_new(batch->record, "first_job",
                        json_pack("{ss si sI}", "topic", position.topic, "partition", (int)position.partition,
                                  "offset", (json_int_t)position.offset));
    recording->newly_started = batch;
}

void recording_write_first_job(struct batch_recording *recording)
{
    struct recorded_batch *batch = TAKE_PTR(recording->newly_started);
    struct error ignored; /* the next write meets the same failure, and reports it */
    if (batch && !recording->has_ended)
        ownership_write(recording, batch, &ignored);
}

static int write_size(const struct batch_recording *recording, struct recorded_batch *batch,
                      struct error *error)
{
    json_int_t size = (json_int_t)batch->sent + (json_int_t)batch->index.count;
    if (!batch->is_owned && !batch->is_superseded && batch_record_size(batch->record) == size)
        return 0;
    json_t *ends = json_object(), *starts;
    if (json_object_set_new(batch->record, "job_ends", ends) < 0 ||
        json_object_set_new(batch->record, "size", json_integer(size)) < 0)
        return error_no_memory(error);
    const char *topic;
    json_object_foreach (json_member(batch->record, "jobs"), topic, starts)
        if (sync_kafka_store_offsets(&recording->batch_topic.kafka, topic, RD_KAFKA_OFFSET_END, ends, topic,
                                     error) < 0)
            return -error->number;
    return ownership_write(recording, batch, error);
}

int recording_end(struct batch_recording *recording, struct error *error)
{
    struct recorded_batch *batch, *superseded = NULL;
    SLIST_FOREACH(batch, &recording->batches, link)
    {
        int status = write_size(recording, batch, error);
        if (status == -ESTALE)
            superseded = batch;
        else if (status < 0)
            return status;
    }
    recording->has_ended = true;
    return superseded ? ownership_check(recording, superseded, error) : 0;
}
