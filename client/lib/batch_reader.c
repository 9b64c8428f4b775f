/* The API for reading a batch's results. The batch's record may change until it has a size. */
#include "client/lib/batches/batch_inbox.h"
#include "client/lib/jobs/client.h"
#include "client/lib/jobs/result.h"
#include "client/lib/kafka/job_offsets.h"
#include "client/lib/transport/loss_check.h"
#include "common/base/clock.h"

#include <limits.h>
#include <sys/param.h>

enum {
    REFRESH_MS = 250,
    INBOX_CHECK_MS = 5000,
    PAGE_OFFSETS = 4096,
};

/* A page of the set of jobs whose results were seen, with one bit for each offset. */
struct offset_page {
    struct map_entry in_pages;
    unsigned char bits[PAGE_OFFSETS / CHAR_BIT];
    char key[];
};

static void release_seen(struct map *pages)
{
    for (struct offset_page *page; (page = map_any(pages)); free(page))
        map_remove(pages, &page->in_pages);
}

static struct offset_page *page_of(struct map *pages, const struct source *source)
{
    char key[TOPIC_NAME_SIZE + 40];
    size_t size = 1 + (size_t)snprintf(key, sizeof key, "%" PRId32 "/%" PRId64 "/%s", source->partition,
                                       source->offset / PAGE_OFFSETS, source->topic);
    struct offset_page *found = map_find(pages, key);
    if (found)
        return found;
    AUTO_FREE struct offset_page *page = calloc(1, sizeof *page + size);
    return page && map_insert(pages, &page->in_pages, memcpy(page->key, key, size), page) ? TAKE_PTR(page)
                                                                                          : NULL;
}

/* Returns 1 if the source was not seen before. */
static int mark_seen(struct map *pages, const struct source *source, struct error *error)
{
    struct offset_page *page = page_of(pages, source);
    if (!page)
        return error_no_memory(error);
    unsigned char *byte = &page->bits[source->offset % PAGE_OFFSETS / CHAR_BIT];
    unsigned char bit = (unsigned char)(1U << (source->offset % CHAR_BIT));
    bool is_new = !(*byte & bit);
    *byte |= bit;
    return is_new;
}

/* How certain the reader is that the missing results will not come. */
enum batch_loss {
    LOSS_UNKNOWN,
    LOSS_SUSPECTED, /* the dispatchers have passed every job */
    LOSS_REREADING, /* the results are read once more, in case their topic was re-created under the reader */
};

struct sandq_batch {
    struct error *error; /* the client's */
    struct batch_key key;
    bool follows;
    struct batch_topic batch_topic;
    struct replay replay;
    json_t *record; /* NULL for a batch that is read from a time */
    struct stored_batch stored;
    double refreshed_ms;
    struct map seen; /* of offset_page */
    int64_t counted;
    bool reads_inbox; /* in place of NS.results */
    double inbox_check_due_ms;
    bool has_skipped_unmarked, must_read_again;
    enum batch_loss loss;
    bool has_checked_loss;
    double loss_check_due_ms, loss_check_pause_ms;
};

void sandq_batch_close(sandq_batch *batch)
{
    if (!batch)
        return;
    replay_close(&batch->replay);
    sync_kafka_close(&batch->batch_topic.kafka);
    json_decref(batch->record);
    stored_batch_release(&batch->stored);
    release_seen(&batch->seen);
    free(batch);
}

DEFINE_CLEANUP(sandq_batch *, sandq_batch_close)

static int read_since(sandq_batch *batch, const char *topic, int64_t since_ms)
{
    AUTO_JSON json_t *starts = NULL;
    int status = sync_kafka_offsets(&batch->batch_topic.kafka, topic, since_ms, &starts, batch->error);
    return status < 0 ? status : replay_add(&batch->replay, topic, starts, batch->error);
}

static int add_result_topics(sandq_batch *batch)
{
    return batch_inbox_replay_results(&batch->replay, batch->record, batch->reads_inbox, batch->error);
}

static void leave_inbox(sandq_batch *batch)
{
    batch->must_read_again |= TAKE_AND_LEAVE(batch->reads_inbox, false);
}

/* The dispatchers' commits show a missing copy too, but any tenant's backlog holds them back. */
static void check_inbox(sandq_batch *batch)
{
    if (batch->replay.has_gap)
        leave_inbox(batch);
    if (!batch->reads_inbox || clock_monotonic_ms() < batch->inbox_check_due_ms)
        return;
    struct error ignored; /* the replay reports an outage */
    if (batch_inbox_is_in_use(&batch->batch_topic.kafka, batch->record, &ignored) == 0)
        leave_inbox(batch);
    batch->inbox_check_due_ms = clock_monotonic_ms() + INBOX_CHECK_MS;
}

static int start(sandq_batch *batch, const struct settings *settings, struct batch_name name,
                 int64_t since_ms)
{
    struct error *error = batch->error;
    batch->replay.kafka = &batch->batch_topic.kafka;
    if (batch_topic_open(&batch->batch_topic, settings, error) < 0)
        return -error->number;
    int status = batch_topic_refresh(&batch->batch_topic, &batch->key, &batch->stored, error);
    batch->record = json_incref(batch->stored.record);
    batch->loss_check_pause_ms = FIRST_LOSS_CHECK_MS;
    batch->loss_check_due_ms = clock_monotonic_ms() + FIRST_LOSS_CHECK_MS;
    if (status < 0 && (status != -EACCES || since_ms < 0))
        return status;
    if (batch->record) {
        status = batch_inbox_is_intact(&batch->batch_topic.kafka, batch->record, error);
        batch->reads_inbox = status > 0;
        batch->inbox_check_due_ms = clock_monotonic_ms() + INBOX_CHECK_MS;
        return status < 0 ? status : add_result_topics(batch);
    }
    struct topic_names topics;
    topic_names_init(&topics, settings->namespace);
    if (since_ms >= 0)
        return read_since(batch, topics.of[TOPIC_RESULTS], since_ms);
    return error_set(error, ENOENT, "%s has no batch '%s' of the tenant '%s'", batch->batch_topic.name,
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

static bool may_have_lost_results(const sandq_batch *batch)
{
    return sandq_batch_size(batch) >= 0 && !is_complete(batch);
}

int sandq_batch_ended(const sandq_batch *batch)
{
    bool is_unsure =
        batch->must_read_again || batch->replay.has_gap ||
        (may_have_lost_results(batch) && (!batch->has_checked_loss || batch->loss != LOSS_UNKNOWN));
    return is_complete(batch) || (!batch->follows && batch->replay.behind == 0 && !is_unsure);
}

/* `seen` keeps results from being given twice. */
static int read_from_start(sandq_batch *batch)
{
    replay_close(&batch->replay);
    return add_result_topics(batch);
}

/* A record's offsets mean nothing in a re-created result topic, but its start time still holds. */
static int read_from_start_time(sandq_batch *batch)
{
    int64_t started_ms;
    batch->reads_inbox = false;
    if (!batch_record_started_at(batch->record, &started_ms))
        return read_from_start(batch);
    replay_close(&batch->replay);
    const char *topic;
    json_t *starts;
    json_object_foreach (json_member(batch->record, "results"), topic, starts)
        if (read_since(batch, topic, MAX(started_ms - CLOCK_SKEW_MS, 0)) < 0)
            return -batch->error->number;
    return 0;
}

static int refresh(sandq_batch *batch)
{
    if (!batch->record || sandq_batch_size(batch) >= 0)
        return 0;
    batch->refreshed_ms = clock_monotonic_ms();
    int status = batch_topic_refresh(&batch->batch_topic, &batch->key, &batch->stored, batch->error);
    json_t *latest = batch->stored.record;
    if (status < 0 || latest == batch->record)
        return status;
    if (!batch_record_is_same(latest, batch->record))
        return error_set(batch->error, ESTALE, "the label was used again before the batch was all sent");

    /* A client that resumes the batch adds the jobs of plain producers to it. */
    bool has_gained_jobs =
        batch->has_skipped_unmarked &&
        !json_equal(json_member(latest, "unmarked_ends"), json_member(batch->record, "unmarked_ends"));
    if (batch_inbox_of(latest) != batch_inbox_of(batch->record))
        leave_inbox(batch);
    json_decref(TAKE_AND_LEAVE(batch->record, json_incref(latest)));
    batch->must_read_again |= has_gained_jobs;
    return add_result_topics(batch);
}

/* Returns 1 if the job is the batch's. A result may arrive before the record that adds its job's topic. */
static int has_job(sandq_batch *batch, const struct source *source, const struct sender *sender)
{
    if (!batch->record)
        return 1;
    int status = json_member(json_member(batch->record, "jobs"), source->topic) ? 0 : refresh(batch);
    bool has = batch_record_covers(batch->record, source, sender);
    batch->has_skipped_unmarked |= !has && !sender->text.data;
    return status < 0 ? status : has;
}

/* Also false if Kafka does not answer, which the replay reports. Fills in `job_offsets` as far as it gets. */
static bool have_dispatchers_passed(const sandq_batch *batch, json_t *job_offsets)
{
    const struct sync_kafka *own = &batch->batch_topic.kafka;
    CLEANUP(sync_kafka_close) struct sync_kafka kafka = {0};
    struct error ignored;
    if (job_offsets_open(&kafka, own->settings, own->timeout_ms, &ignored) < 0)
        return false;
    const char *topic;
    json_t *starts;
    json_object_foreach (json_member(batch->record, "jobs"), topic, starts) {
        const json_t *ends = json_member(json_member(batch->record, "job_ends"), topic);
        if (!ends || job_offsets_read(&kafka, topic, job_offsets, &ignored) < 0)
            return false;
        for (int32_t i = 0; (size_t)i < json_array_size(ends); i++)
            if (offset_in(ends, i) > offset_in(starts, i) &&
                job_offsets_state(job_offsets, topic, i, offset_in(ends, i) - 1) == JOB_UNFINISHED)
                return false;
    }
    return true;
}

/* Called when the reader has caught up and the batch still lacks results. */
static int check_for_loss(sandq_batch *batch)
{
    if (batch->loss == LOSS_REREADING)
        return error_set(batch->error, ENODATA,
                         "%" PRId64 " of the batch's %" PRId64
                         " jobs will have no result: Kafka has deleted them or their results",
                         sandq_batch_size(batch) - batch->counted, sandq_batch_size(batch));
    if (batch->loss == LOSS_SUSPECTED) {
        batch->loss = LOSS_REREADING;
        return read_from_start_time(batch);
    }
    if (batch->follows ? clock_monotonic_ms() < batch->loss_check_due_ms : batch->has_checked_loss)
        return 0;
    AUTO_JSON json_t *job_offsets = json_object();
    bool have_passed = have_dispatchers_passed(batch, job_offsets);
    if (job_offsets_lack_commits(job_offsets))
        leave_inbox(batch); /* nothing would ever show that the inbox lacks a copy */
    batch->has_checked_loss = true;
    batch->loss_check_pause_ms = MIN(2 * batch->loss_check_pause_ms, MAX_LOSS_CHECK_MS);
    batch->loss_check_due_ms = clock_monotonic_ms() + batch->loss_check_pause_ms;
    if (!have_passed)
        return 0;
    batch->loss = LOSS_SUSPECTED;
    return replay_note_ends(&batch->replay, batch->error);
}

/* Returns 1 if the record is a result of the batch that has not been given before. */
static int take(sandq_batch *batch, const rd_kafka_message_t *record, sandq_result **result)
{
    if (!is_labelled_result(record))
        return 0;
    struct sender sender = sender_of(record);
    if (is_empty_copy(record) && batch_record_has_sender(batch->record, &sender))
        leave_inbox(batch);
    struct slice payload = value_of(record);
    struct source source;
    if (!batch_key_matches(&batch->key, payload) || !source_in(payload, &source))
        return 0;
    int status = is_superseded_result(payload) ? 0 : has_job(batch, &source, &sender);
    if (status > 0)
        status = mark_seen(&batch->seen, &source, batch->error);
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
        if (!is_complete(batch))
            check_inbox(batch);
        if (TAKE_AND_LEAVE(batch->must_read_again, false) && read_from_start(batch) < 0)
            return -batch->error->number;
        if (replay->behind == 0 && may_have_lost_results(batch) && check_for_loss(batch) < 0)
            return -batch->error->number;
        if (sandq_batch_ended(batch))
            return 0;
        AUTO_RECORD rd_kafka_message_t *record = NULL;
        int status = replay_next(&batch->replay, &record, batch->error);
        if (status == -EACCES && batch->reads_inbox) {
            leave_inbox(batch);
            continue;
        }
        if (status > 0)
            status = take(batch, record, result);
        if (status != 0 || (timeout_ms >= 0 && clock_monotonic_ms() >= deadline))
            return status;
    }
}
