#include "dispatcher/status/responder.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/log/job_log.h"
#include "common/protocol/cancel.h"
#include "common/protocol/cluster.h"
#include "common/protocol/required_key.h"
#include "common/protocol/session_key.h"
#include "dispatcher/status/overview.h"

enum {
    MOST_AT_ONCE = 32,
    STATUS_STEPS = 2 * STEPS_A_MINUTE,
    STATUS_FAILURES = 10,
};

struct pending_result {
    struct responder *responder;
    int64_t number;
    char *bytes; /* `record` points into these */
    struct stored_record record;
    struct job job;
    struct result result;
};

static void pending_destroy(struct pending_result *pending)
{
    pending->responder->calls_under_way--;
    result_release(&pending->result);
    job_release(&pending->job);
    free(pending->bytes);
    free(pending);
}

static size_t max_record_bytes(const struct pending_result *pending)
{
    return broker_max_result_bytes(pending->responder->member->broker);
}

static void publish(struct pending_result *pending)
{
    log_result(&pending->job, &pending->result);
    struct outbox_item item = {.number = pending->number,
                               .sample = sample_new(&pending->job, &pending->result)};
    outcome_encode_result(&pending->job, &pending->result, &pending->record.headers,
                          max_record_bytes(pending), &item.outcome);
    outbox_add(pending->responder->member->outbox, &item);
    pending_destroy(pending);
}

/* If a call fails, the member joins again, which returns the job to the dispatchers' queue. */
static void on_sessions_listed(void *context, const json_t *list)
{
    struct pending_result *pending = context;
    if (!list) {
        pending_destroy(pending);
        return;
    }
    struct session_page page = session_page_start(&pending->job, max_record_bytes(pending));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *pair = json_array_get(list, i);
        session_page_add(&page, json_string_value(json_array_get(pair, 0)),
                         json_incref(json_array_get(pair, 1)));
    }
    pending->result.data = session_page_finish(&page);
    publish(pending);
}

static void on_workers_listed(void *context, const json_t *list)
{
    struct pending_result *pending = context;
    if (!list) {
        pending_destroy(pending);
        return;
    }
    const char *key =
        required_key_of(&pending->responder->member->settings->required_reuse_key, &pending->job);
    AUTO_JSON json_t *overview = TAKE_PTR(pending->result.data);
    pending->result.data = cluster_status_data(json_incref((json_t *)list), key,
                                               max_record_bytes(pending) - json_text_size(overview));
    json_object_update(pending->result.data, overview);
    publish(pending);
}

static void on_observed(void *context, const json_t *observation)
{
    struct pending_result *pending = context;
    struct redis_client *redis = pending->responder->member->redis;
    if (!observation) {
        pending_destroy(pending);
        return;
    }
    pending->result.data = overview_of(observation, STATUS_STEPS);
    overview_keep_failures_of(pending->result.data, job_tenant(&pending->job), STATUS_FAILURES);
    json_object_set(pending->result.data, "weak_topics",
                    durability_weak_topics(pending->responder->durability));
    redis_list_workers(redis, on_workers_listed, pending);
}

static void ask_cluster(struct pending_result *pending, const char *note)
{
    struct redis_client *redis = pending->responder->member->redis;
    const struct job *job = &pending->job;
    if (job->op->id == OP_ID_cancel) {
        struct cancel_tally tally = cancel_tally_parse(note);
        cancel_report(&tally, &pending->result);
        publish(pending);
        return;
    }
    if (job->op->id == OP_ID_cluster_status) {
        redis_observe(redis, STATUS_STEPS, on_observed, pending);
        return;
    }
    char tenant_prefix[SESSION_KEY_SIZE];
    session_key_of(job, tenant_prefix);
    /* Asking for one more than a page holds shows whether there is a next page. */
    redis_list_sessions(redis, tenant_prefix, json_string_value(job_field(job, "cursor")),
                        session_page_limit(job) + 1, max_record_bytes(pending), on_sessions_listed, pending);
}

static void publish_session_lost(struct responder *responder, const struct taken_job *taken)
{
    struct error ignored;
    AUTO_JSON json_t *description = json_text_parse(slice_of(taken->note), &ignored);
    AUTO_BUFFER struct buffer text = {0};
    event_render_session(&text, description, taken->refusal);
    alloc_require(!text.failed);
    struct outcome event = {
        .reply_topic = slice_of(responder->member->event_publisher.topic),
        .key = json_slice(json_member(description, "session")),
        .value = buffer_slice(&text),
    };
    struct outbox_item item = {.number = taken->number};
    outcome_encode(&event, &item.outcome);
    outbox_add(responder->member->outbox, &item);
}

/* For an outcome that was recorded at admission or by another member. Returns NULL for an event. */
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
    log_ending(&subject, json_member_string(result, "op"), sample->is_control, sample->status, sample->code);
    return sample;
}

static void respond(struct responder *responder, const struct taken_job *taken, int64_t now_ms)
{
    if (taken->outcome.data) {
        struct outbox_item item = {
            .number = taken->number, .sample = log_and_sample(taken->outcome), .is_recorded = true};
        buffer_append(&item.outcome, taken->outcome.data, taken->outcome.size);
        alloc_require(!item.outcome.failed);
        outbox_add(responder->member->outbox, &item);
        return;
    }
    if (!taken->record.data) {
        publish_session_lost(responder, taken);
        return;
    }
    struct pending_result *pending = NEW(struct pending_result);
    pending->responder = responder;
    pending->number = taken->number;
    pending->bytes = alloc_copy(taken->record.data, taken->record.size);
    responder->calls_under_way++;
    bool is_good = stored_record_parse((struct slice){pending->bytes, taken->record.size}, &pending->record,
                                       &pending->job, &pending->result.problem);
    pending->result.attempt = taken->attempt;
    pending->result.queue_ms = source_age_ms(&pending->record.source, now_ms);

    if (is_good && taken->refusal == REFUSAL_NONE && job_has_trait(&pending->job, OP_ASKS_CLUSTER)) {
        ask_cluster(pending, taken->note);
        return;
    }
    if (is_good)
        refusal_apply(taken->refusal == REFUSAL_NONE ? REFUSAL_UNKNOWN : taken->refusal, &pending->result);
    publish(pending);
}

static void on_taken(void *context, const struct taken_jobs *taken)
{
    struct responder *responder = context;
    responder->taking = false;
    responder->calls_under_way--;
    if (!taken)
        return;
    for (size_t i = 0; i < taken->job_count; i++)
        respond(responder, &taken->jobs[i], taken->now_ms);
    if (responder->take_again || taken->job_count == MOST_AT_ONCE)
        responder_take_jobs(responder);
}

void responder_take_jobs(struct responder *responder)
{
    const struct cluster_member *member = responder->member;
    responder->take_again = responder->taking;
    if (responder->taking || member->stopping || !member->topics_exist || !redis_is_joined(member->redis) ||
        outbox_is_full(member->outbox) || broker_is_out_of_reach(member->broker))
        return;
    responder->taking = true;
    responder->calls_under_way++;
    redis_take_dispatcher_jobs(member->redis, MOST_AT_ONCE, on_taken, responder);
}
