/* Reads a batch's results, whoever sent it. Until its size is known, its record may still change. */
#include "client/lib/client.h"
#include "client/lib/records.h"
#include "client/lib/registry.h"
#include "client/lib/result.h"
#include "client/lib/source_set.h"
#include "common/base/clock.h"

enum {
    REFRESH_MS = 250,
};

struct sandq_batch {
    struct error *error; /* the client's */
    struct batch_key key;
    bool follows;
    struct registry registry;
    struct replay replay;
    json_t *record; /* NULL for a batch that is read from a time */
    json_t *registry_ends;
    double refreshed_ms;
    struct source_set seen;
    int64_t counted;
};

void sandq_batch_close(sandq_batch *batch)
{
    if (!batch)
        return;
    replay_close(&batch->replay);
    registry_close(&batch->registry);
    json_decref(batch->record);
    json_decref(batch->registry_ends);
    source_set_release(&batch->seen);
    free(batch);
}

DEFINE_CLEANUP(sandq_batch *, sandq_batch_close)

static int start_at_time(sandq_batch *batch, const struct settings *settings, int64_t since_ms)
{
    struct topic_names topics;
    topic_names_init(&topics, settings->namespace);
    AUTO_JSON json_t *starts = NULL;
    int status =
        survey_offsets(&batch->registry.survey, topics.of[TOPIC_RESULTS], since_ms, &starts, batch->error);
    return status < 0 ? status : replay_add(&batch->replay, topics.of[TOPIC_RESULTS], starts, batch->error);
}

static int start(sandq_batch *batch, const struct settings *settings, struct batch_name name,
                 int64_t since_ms)
{
    struct error *error = batch->error;
    batch->replay.survey = &batch->registry.survey;
    if (registry_open(&batch->registry, settings, error) < 0)
        return -error->number;
    int status =
        registry_refresh(&batch->registry, &batch->key, &batch->registry_ends, &batch->record, error);
    if (status < 0 && (status != -EACCES || since_ms < 0))
        return status;
    if (batch->record)
        return replay_add_all(&batch->replay, json_member(batch->record, "results"), error);
    if (since_ms >= 0)
        return start_at_time(batch, settings, since_ms);
    return error_set(error, ENOENT, "%s has no batch '%s' of the tenant '%s'", batch->registry.topic,
                     name.label.data, name.tenant.data);
}

int sandq_batch_open(sandq_client *client, const char *tenant, const char *label, int64_t since_ms,
                     int follow, sandq_batch **batch)
{
    struct batch_name name;
    if (batch_name_make(tenant, label, &name, &client->error) < 0 ||
        settings_complete(&client->settings, PROGRAM_CLIENT, &client->error) < 0)
        return -client->error.number;
    CLEANUP(sandq_batch_close_at) sandq_batch *made = malloc(sizeof *made);
    if (!made)
        return error_no_memory(&client->error);
    *made = (sandq_batch){.error = &client->error, .key = batch_key_of(name), .follows = follow};
    int status = start(made, &client->settings, name, since_ms);
    if (status == 0)
        *batch = TAKE_PTR(made);
    return status;
}

int64_t sandq_batch_size(const sandq_batch *batch)
{
    return batch_record_size(batch->record);
}

static bool is_complete(const sandq_batch *batch)
{
    return sandq_batch_size(batch) >= 0 && batch->counted >= sandq_batch_size(batch);
}

int sandq_batch_ended(const sandq_batch *batch)
{
    return is_complete(batch) || (!batch->follows && batch->replay.behind == 0);
}

static int refresh(sandq_batch *batch)
{
    if (!batch->record || sandq_batch_size(batch) >= 0)
        return 0;
    batch->refreshed_ms = clock_monotonic_ms();
    AUTO_JSON json_t *latest = json_incref(batch->record);
    int status =
        registry_refresh(&batch->registry, &batch->key, &batch->registry_ends, &latest, batch->error);
    if (status < 0 || latest == batch->record)
        return status;
    if (!batch_record_is_same(latest, batch->record))
        return error_set(batch->error, ESTALE, "the label was used again before the batch was all sent");
    json_decref(TAKE_AND_LEAVE(batch->record, json_incref(latest)));
    return replay_add_all(&batch->replay, json_member(latest, "results"), batch->error);
}

/* Returns 1 if it has. A result may overtake the news that the batch now uses its job's topic. */
static int has_job(sandq_batch *batch, const struct source *source)
{
    if (!batch->record)
        return 1;
    int status = json_member(json_member(batch->record, "jobs"), source->topic) ? 0 : refresh(batch);
    return status < 0 ? status : batch_record_covers(batch->record, source);
}

/* Returns 1 if the record is a result of the batch that has not been given before. */
static int take(sandq_batch *batch, const rd_kafka_message_t *record, sandq_result **result)
{
    if (!is_labelled_result(record))
        return 0;
    struct slice payload = {record->payload, record->len};
    struct batch_key key = batch_key_in(payload);
    struct source source;
    if (!slice_equal(batch_key_slice(&key), batch_key_slice(&batch->key)) || !source_in(payload, &source))
        return 0;
    int status = has_job(batch, &source);
    if (status > 0)
        status = source_set_add(&batch->seen, &source, batch->error);
    if (status <= 0)
        return status;
    batch->counted++;

    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, payload.data, payload.size);
    return result_adopt(&text, NULL, result, batch->error) < 0 ? -batch->error->number : 1;
}

int sandq_batch_next(sandq_batch *batch, int timeout_ms, sandq_result **result)
{
    double deadline = clock_monotonic_ms() + timeout_ms;
    for (;;) {
        const struct replay *replay = &batch->replay;
        if (replay->trimmed && replay->behind == 0 && !is_complete(batch))
            return error_set(batch->error, ENODATA,
                             "results may be missing: Kafka has deleted records of %s since the batch began",
                             replay->trimmed);
        if (batch->follows && clock_monotonic_ms() - batch->refreshed_ms >= REFRESH_MS && refresh(batch) < 0)
            return -batch->error->number;
        if (sandq_batch_ended(batch))
            return 0;
        AUTO_RECORD rd_kafka_message_t *record = NULL;
        int status = replay_next(&batch->replay, &record, batch->error);
        if (status > 0)
            status = take(batch, record, result);
        if (status != 0 || (timeout_ms >= 0 && clock_monotonic_ms() >= deadline))
            return status;
    }
}
