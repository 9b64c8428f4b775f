#include "client/lib/lost_jobs.h"

#include "client/lib/client.h"
#include "client/lib/job_offsets.h"
#include "common/base/clock.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    MAX_KEPT_FIELD_BYTES = 2048, /* the memory of every pending job grows with it */
    /* A job that was admitted before its topic went still runs, and no commit tells of it any more. */
    RECREATED_GRACE_MS = 60000,
};

int lost_jobs_keep_outline(struct ticket *ticket, const struct outgoing *job, struct error *error)
{
    static const char *const names[] = {"id", "op", "session", "tenant", "batch", "meta"};
    AUTO_BUFFER struct buffer outline = {0};
    buffer_append_text(&outline, "{");
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        struct slice value =
            json_member(job->object, names[i]) ? json_text_member(job->text, names[i]) : (struct slice){0};
        if (value.data && value.size <= MAX_KEPT_FIELD_BYTES)
            buffer_printf(&outline, "%s\"%s\":%.*s", outline.size > 1 ? "," : "", names[i], (int)value.size,
                          value.data);
    }
    buffer_append_text(&outline, "}");
    ticket->outline = outline.failed ? NULL : strdup(outline.data);
    return ticket->outline ? 0 : error_no_memory(error);
}

struct marking {
    struct topic_names topics;
    struct waiting_jobs waiting;
    bool found;
};

static void mark(void *object, void *context)
{
    struct ticket *ticket = object;
    struct marking *marking = context;
    if (!ticket->whereabouts.topic)
        return;
    ticket->is_checked = ticket->was_seen_waiting;
    ticket->was_seen_waiting = true;
    if (!ticket->is_checked)
        return;
    marking->found = true;
    marking->waiting.oldest_wall_ms = MIN(marking->waiting.oldest_wall_ms, ticket->issued_wall_ms);
    for (int i = 0; i < JOB_TOPIC_COUNT; i++)
        marking->waiting.is_in_topic[i] |= strcmp(marking->topics.of[i], ticket->whereabouts.topic) == 0;
}

bool lost_jobs_mark_waiting(struct listener *listener, struct waiting_jobs *waiting)
{
    const sandq_client *client = (sandq_client *)listener;
    struct marking marking = {.waiting.oldest_wall_ms = clock_wall_ms()};
    topic_names_init(&marking.topics, client->settings.namespace);
    map_each(&client->sent, mark, &marking);
    *waiting = marking.waiting;
    return marking.found;
}

static enum job_state state_of(const struct ticket *ticket, const json_t *job_offsets)
{
    const struct whereabouts *at = &ticket->whereabouts;
    return ticket->is_checked ? job_offsets_judge(job_offsets, at->topic, at->partition, at->offset)
                              : JOB_UNFINISHED;
}

struct search {
    const json_t *job_offsets;
    SLIST_HEAD(, ticket) lost;
    bool has_finished_job;
};

static void note_if_lost(void *object, void *context)
{
    struct ticket *ticket = object;
    struct search *search = context;
    enum job_state state = state_of(ticket, search->job_offsets);
    search->has_finished_job |= state == JOB_FINISHED;
    if (state == JOB_TOPIC_RECREATED) {
        if (ticket->lost_at_ms == 0)
            ticket->lost_at_ms = clock_monotonic_ms() + RECREATED_GRACE_MS;
        if (clock_monotonic_ms() < ticket->lost_at_ms)
            return;
    }
    if (state != JOB_UNFINISHED)
        SLIST_INSERT_HEAD(&search->lost, ticket, in_lost);
}

static struct search find_lost(const sandq_client *client, const json_t *job_offsets)
{
    struct search search = {.job_offsets = job_offsets};
    map_each(&client->sent, note_if_lost, &search);
    return search;
}

bool lost_jobs_lack_results(struct listener *listener, const json_t *job_offsets)
{
    return find_lost((sandq_client *)listener, job_offsets).has_finished_job;
}

int lost_jobs_end(struct listener *listener, const json_t *job_offsets)
{
    static const char *const causes[] = {
        [JOB_FINISHED] = "Kafka deleted the job's result before this client read it, or re-created a topic",
        [JOB_DELETED] = "Kafka's retention deleted the job before it had a result",
        [JOB_TOPIC_RECREATED] = "the job's topic was deleted before the job had a result",
    };
    sandq_client *client = (sandq_client *)listener;
    struct search search = find_lost(client, job_offsets);
    for (struct ticket *ticket; (ticket = SLIST_FIRST(&search.lost));) {
        SLIST_REMOVE_HEAD(&search.lost, in_lost);
        const struct whereabouts *at = &ticket->whereabouts;
        AUTO_PROBLEM struct problem problem = {0};
        problem_set(&problem, PROBLEM_RECORD_DELETED, NULL, "%s (%s, partition %d, offset %" PRId64 ")",
                    causes[state_of(ticket, job_offsets)], at->topic, (int)at->partition, at->offset);
        problem_add_detail(&problem, "may_have_run", json_true());
        int status = ticket_reject(client, ticket, slice_of(ticket->outline), &problem);
        if (status < 0)
            return status;
    }
    return 0;
}
