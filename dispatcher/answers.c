#include "dispatcher/answers.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/log/job_log.h"
#include "common/protocol/cancel.h"
#include "common/protocol/cluster.h"
#include "common/protocol/required_key.h"
#include "common/protocol/session_key.h"
#include "common/redis/observation.h"
#include "dispatcher/overview.h"

enum {
    MOST_AT_ONCE = 32,
    STATUS_STEPS = 2 * STEPS_A_MINUTE,
    STATUS_FAILURES = 10,
};

/* A job whose result is being put together. */
struct question {
    struct answers *answers;
    int64_t number;
    char *bytes; /* `record` points into these */
    struct stored_record record;
    struct job job;
    struct result result;
};

static void question_destroy(struct question *question)
{
    question->answers->calls_under_way--;
    result_release(&question->result);
    job_release(&question->job);
    free(question->bytes);
    free(question);
}

static size_t max_record_bytes(const struct question *question)
{
    return (size_t)question->answers->settings->max_record_bytes;
}

static void publish(struct question *question)
{
    log_result(&question->job, &question->result);
    struct posting posting = {.number = question->number,
                              .sample = sample_new(&question->job, &question->result)};
    outcome_encode_result(&question->job, &question->result, &question->record.headers,
                          max_record_bytes(question), &posting.outcome);
    outbox_post(question->answers->member->outbox, &posting);
    question_destroy(question);
}

/* In each of these, a failed call means that the member joins again, which returns the job to the queue. */
static void on_sessions_listed(void *context, const json_t *list)
{
    struct question *question = context;
    if (!list) {
        question_destroy(question);
        return;
    }
    struct session_page page = session_page_start(&question->job, max_record_bytes(question));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *pair = json_array_get(list, i);
        session_page_add(&page, json_string_value(json_array_get(pair, 0)),
                         json_incref(json_array_get(pair, 1)));
    }
    question->result.data = session_page_finish(&page);
    publish(question);
}

static void on_workers_listed(void *context, const json_t *list)
{
    struct question *question = context;
    if (!list) {
        question_destroy(question);
        return;
    }
    const char *key = required_key_of(&question->answers->settings->required_reuse_key, &question->job);
    AUTO_JSON json_t *overview = TAKE_PTR(question->result.data);
    question->result.data = cluster_status_data(json_incref((json_t *)list), key,
                                                max_record_bytes(question) - json_text_size(overview));
    json_object_update(question->result.data, overview);
    publish(question);
}

static void on_observed(void *context, const json_t *observation)
{
    struct question *question = context;
    struct store *store = question->answers->member->store;
    if (!observation) {
        question_destroy(question);
        return;
    }
    question->result.data = overview_of(observation, STATUS_STEPS);
    overview_keep_failures_of(question->result.data, job_tenant(&question->job), STATUS_FAILURES);
    json_object_set(question->result.data, "weak_topics",
                    durability_weak_topics(question->answers->durability));
    store_list_workers(store, on_workers_listed, question);
}

static void ask_cluster(struct question *question, const char *note)
{
    struct store *store = question->answers->member->store;
    const struct job *job = &question->job;
    if (job->op->id == OP_ID_cancel) {
        struct cancel_tally tally = cancel_tally_parse(note);
        cancel_report(&tally, &question->result);
        publish(question);
        return;
    }
    if (job->op->id == OP_ID_cluster_status) {
        store_observe(store, STATUS_STEPS, on_observed, question);
        return;
    }
    char tenant_prefix[SESSION_KEY_SIZE];
    session_key_of(job, tenant_prefix);
    /* One more than the page holds shows whether there is another. */
    store_list_sessions(store, tenant_prefix, json_string_value(job_field(job, "cursor")),
                        session_page_limit(job) + 1, max_record_bytes(question), on_sessions_listed,
                        question);
}

static void announce_end(struct answers *answers, const struct taken_job *taken)
{
    struct error ignored;
    AUTO_JSON json_t *description = json_text_parse(slice_of(taken->note), &ignored);
    AUTO_BUFFER struct buffer text = {0};
    event_render_session(&text, description, taken->refusal);
    alloc_require(!text.failed);
    struct outcome event = {
        .reply_topic = slice_of(answers->member->event_publisher.topic),
        .key = json_slice(json_member(description, "session")),
        .value = buffer_slice(&text),
    };
    struct posting posting = {.number = taken->number};
    outcome_encode(&event, &posting.outcome);
    outbox_post(answers->member->outbox, &posting);
}

/* A refusal at the door, or the result of a member that has gone. NULL for an event. */
static struct sample *log_and_sample(struct slice encoded)
{
    struct outcome outcome;
    struct error ignored;
    if (!outcome_decode(encoded, &outcome) || !outcome.status.data)
        return NULL;
    AUTO_JSON json_t *result = json_text_parse(outcome.value, &ignored);
    struct sample *sample = sample_from_json(result);
    struct log_subject subject = {slice_of(sample->tenant), json_slice(json_member(result, "session")),
                                  outcome.id, outcome.batch};
    log_ending(&subject, json_string_value(json_member(result, "op")), sample->is_control, sample->status,
               sample->code);
    return sample;
}

static void answer(struct answers *answers, const struct taken_job *taken, int64_t now_ms)
{
    if (taken->outcome.data) {
        struct posting posting = {
            .number = taken->number, .sample = log_and_sample(taken->outcome), .is_recorded = true};
        buffer_append(&posting.outcome, taken->outcome.data, taken->outcome.size);
        alloc_require(!posting.outcome.failed);
        outbox_post(answers->member->outbox, &posting);
        return;
    }
    if (!taken->record.data) {
        announce_end(answers, taken);
        return;
    }
    struct question *question = NEW(struct question);
    question->answers = answers;
    question->number = taken->number;
    question->bytes = alloc_copy(taken->record.data, taken->record.size);
    answers->calls_under_way++;
    bool is_good = stored_record_parse((struct slice){question->bytes, taken->record.size}, &question->record,
                                       &question->job, &question->result.problem);
    question->result.attempt = taken->attempt;
    question->result.queue_ms = source_age_ms(&question->record.source, now_ms);

    if (is_good && taken->refusal == REFUSAL_NONE && job_has_trait(&question->job, OP_ASKS_CLUSTER)) {
        ask_cluster(question, taken->note);
        return;
    }
    if (is_good)
        refusal_apply(taken->refusal == REFUSAL_NONE ? REFUSAL_UNKNOWN : taken->refusal, &question->result);
    publish(question);
}

static void on_taken(void *context, const struct taken *taken)
{
    struct answers *answers = context;
    answers->taking = false;
    answers->calls_under_way--;
    if (!taken)
        return;
    for (size_t i = 0; i < taken->job_count; i++)
        answer(answers, &taken->jobs[i], taken->now_ms);
    if (answers->take_again || taken->job_count == MOST_AT_ONCE)
        answers_take(answers);
}

void answers_take(struct answers *answers)
{
    const struct member *member = answers->member;
    answers->take_again = answers->taking;
    if (answers->taking || member->stopping || !member->topics_exist || !store_is_joined(member->store) ||
        outbox_is_full(member->outbox) || broker_is_out_of_reach(member->broker))
        return;
    answers->taking = true;
    answers->calls_under_way++;
    store_take_answers(member->store, MOST_AT_ONCE, on_taken, answers);
}
