#include "client/lib/jobs/lost_jobs.h"

#include "client/lib/kafka/job_offsets.h"
#include "common/base/clock.h"

#include <sys/param.h>

enum {
    MAX_KEPT_FIELD_BYTES = 2048, /* the memory of every pending job grows with it */
    /* A job that was admitted before its topic was deleted still runs, though no commit shows it. */
    RECREATED_GRACE_MS = 60000,
};

int lost_jobs_keep_fields(struct pending_job *pending, const struct outgoing_job *job, struct error *error)
{
    static const char *const names[] = {"id", "op", "session", "tenant", "batch", "meta"};
    AUTO_BUFFER struct buffer fields = {0};
    buffer_append_text(&fields, "{");
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        struct slice value =
            json_member(job->object, names[i]) ? json_text_member(job->text, names[i]) : (struct slice){0};
        if (value.data && value.size <= MAX_KEPT_FIELD_BYTES)
            buffer_printf(&fields, "%s\"%s\":%.*s", fields.size > 1 ? "," : "", names[i], (int)value.size,
                          value.data);
    }
    buffer_append_text(&fields, "}");
    pending->echoed = fields.failed ? NULL : strdup(fields.data);
    return pending->echoed ? 0 : error_no_memory(error);
}

static void note_if_older(void *object, void *context)
{
    int64_t *oldest_ms = context;
    *oldest_ms = MIN(*oldest_ms, ((const struct pending_job *)object)->sent_wall_ms);
}

int64_t lost_jobs_oldest_sent_ms(struct transport_listener *listener)
{
    int64_t oldest_ms = clock_wall_ms();
    map_each(&((sandq_client *)listener)->sent, note_if_older, &oldest_ms);
    return oldest_ms;
}

struct job_selection {
    struct topic_names topics;
    struct waiting_jobs waiting;
    bool found;
};

static void select_if_waiting(void *object, void *context)
{
    struct pending_job *pending = object;
    struct job_selection *selection = context;
    if (!pending->position.topic)
        return;
    pending->is_selected = pending->was_seen_waiting;
    pending->was_seen_waiting = true;
    if (!pending->is_selected)
        return;
    selection->found = true;
    selection->waiting.oldest_wall_ms = MIN(selection->waiting.oldest_wall_ms, pending->sent_wall_ms);
    selection->waiting.is_in_topic[job_topic_named(&selection->topics, pending->position.topic)] = true;
}

bool lost_jobs_select(struct transport_listener *listener, struct waiting_jobs *waiting)
{
    const sandq_client *client = (sandq_client *)listener;
    struct job_selection selection = {.waiting.oldest_wall_ms = clock_wall_ms()};
    topic_names_init(&selection.topics, client->settings.namespace);
    map_each(&client->sent, select_if_waiting, &selection);
    *waiting = selection.waiting;
    return selection.found;
}

static enum job_state state_of(const struct pending_job *pending, const json_t *job_offsets)
{
    const struct job_position *at = &pending->position;
    return pending->is_selected ? job_offsets_state(job_offsets, at->topic, at->partition, at->offset)
                                : JOB_UNFINISHED;
}

struct lost_search {
    const json_t *job_offsets;
    SLIST_HEAD(, pending_job) lost;
    bool has_finished_job;
};

static void note_if_lost(void *object, void *context)
{
    struct pending_job *pending = object;
    struct lost_search *search = context;
    enum job_state state = state_of(pending, search->job_offsets);
    search->has_finished_job |= state == JOB_FINISHED;
    if (state == JOB_TOPIC_RECREATED) {
        if (pending->lost_at_ms == 0)
            pending->lost_at_ms = clock_monotonic_ms() + RECREATED_GRACE_MS;
        if (clock_monotonic_ms() < pending->lost_at_ms)
            return;
    }
    if (state != JOB_UNFINISHED)
        SLIST_INSERT_HEAD(&search->lost, pending, in_lost);
}

static struct lost_search find_lost(const sandq_client *client, const json_t *job_offsets)
{
    struct lost_search search = {.job_offsets = job_offsets};
    map_each(&client->sent, note_if_lost, &search);
    return search;
}

bool lost_jobs_lack_results(struct transport_listener *listener, const json_t *job_offsets)
{
    return find_lost((sandq_client *)listener, job_offsets).has_finished_job;
}

bool lost_jobs_exist(struct transport_listener *listener, const json_t *job_offsets)
{
    struct lost_search search = find_lost((sandq_client *)listener, job_offsets);
    return !SLIST_EMPTY(&search.lost);
}

int lost_jobs_end(struct transport_listener *listener, const json_t *job_offsets)
{
    static const char *const causes[] = {
        [JOB_FINISHED] = "Kafka deleted the job's result before this client read it, or re-created a topic",
        [JOB_DELETED] = "Kafka's retention deleted the job before it had a result",
        [JOB_TOPIC_RECREATED] = "the job's topic was deleted before the job had a result",
    };
    sandq_client *client = (sandq_client *)listener;
    struct lost_search search = find_lost(client, job_offsets);
    for (struct pending_job *pending; (pending = SLIST_FIRST(&search.lost));) {
        SLIST_REMOVE_HEAD(&search.lost, in_lost);
        const struct job_position *at = &pending->position;
        AUTO_PROBLEM struct problem problem = {0};
        problem_set(&problem, PROBLEM_RECORD_DELETED, NULL, "%s (%s, partition %d, offset %" PRId64 ")",
                    causes[state_of(pending, job_offsets)], at->topic, (int)at->partition, at->offset);
        problem_add_detail(&problem, "may_have_run", json_true());
        int status = pending_job_reject(client, pending, slice_of(pending->echoed), &problem);
        if (status < 0)
            return status;
    }
    return 0;
}
