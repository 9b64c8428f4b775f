/* Each call's arguments and result are in the order that its script in lua/ gives. */
#include "common/redis/calls.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "common/protocol/cluster.h"

static void decode_answer(const struct reply_handler *handler, const redisReply *result)
{
    bool declined = reply_count(result) > 0 && reply_number(result, 0) == 0;
    enum redis_answer answer = declined ? REDIS_NO : REDIS_YES;
    if (handler->callback)
        ((redis_answer_fn *)handler->callback)(handler->context, result ? answer : REDIS_FAILED);
}

static struct taken_job decode_taken_job(const redisReply *row)
{
    return (struct taken_job){
        .number = reply_number(row, 0), .record = reply_slice(row, 1), .attempt = (int)reply_number(row, 2)};
}

static void decode_claim(const struct reply_handler *handler, const redisReply *result)
{
    const redisReply *numbers = reply_at(result, 1), *rows = reply_at(result, 2), *row;
    AUTO_FREE int64_t *cancels = alloc_zeroed(reply_count(numbers), sizeof *cancels);
    for (size_t i = 0; i < reply_count(numbers); i++)
        cancels[i] = reply_number(numbers, i);

    AUTO_FREE struct taken_job *jobs = alloc_zeroed(reply_count(rows), sizeof *jobs);
    for (size_t i = 0; (row = reply_at(rows, i)); i++) {
        jobs[i] = decode_taken_job(row);
        jobs[i].memory_mib = reply_number(row, 3);
        jobs[i].is_bulk = reply_number(row, 4);
        jobs[i].epoch = reply_number(row, 5);
        jobs[i].opens_session = reply_number(row, 6);
        jobs[i].is_concurrent = reply_number(row, 7);
    }
    struct taken_jobs taken = {
        .now_ms = reply_number(result, 0),
        .jobs = jobs,
        .job_count = reply_count(rows),
        .cancels = cancels,
        .cancel_count = reply_count(numbers),
        .lacks_memory = reply_number(result, 3),
        .has_backlog = reply_number(result, 4),
    };
    ((redis_taken_fn *)handler->callback)(handler->context, result ? &taken : NULL);
}

void redis_claim(struct redis_client *redis, const struct worker_capacity *capacity, redis_taken_fn *taken,
                 void *context)
{
    const char *busy = capacity->busy && !*capacity->busy ? " " : capacity->busy;
    redis_call_step(redis,
                    ARGS(ARG_TEXT("claim"), ARG_NUMBER(capacity->free_slots),
                         ARG_NUMBER(capacity->takes_shared), ARG_NUMBER(capacity->is_empty),
                         ARG_NUMBER(capacity->free_mib), ARG_NUMBER(capacity->usual_mib),
                         ARG_NUMBER(capacity->ceiling_mib), ARG_TEXT(busy)),
                    HANDLER(decode_claim, taken, context));
}

static void decode_dispatcher_jobs(const struct reply_handler *handler, const redisReply *result)
{
    const redisReply *rows = reply_at(result, 1), *row;
    AUTO_FREE struct taken_job *jobs = alloc_zeroed(reply_count(rows), sizeof *jobs);
    for (size_t i = 0; (row = reply_at(rows, i)); i++) {
        jobs[i] = decode_taken_job(row);
        jobs[i].refusal = refusal_from_name(reply_text(row, 3));
        jobs[i].outcome = reply_slice(row, 4);
        jobs[i].note = reply_text(row, 5);
    }
    struct taken_jobs taken = {reply_number(result, 0), jobs, .job_count = reply_count(rows)};
    ((redis_taken_fn *)handler->callback)(handler->context, result ? &taken : NULL);
}

void redis_take_dispatcher_jobs(struct redis_client *redis, int64_t most, redis_taken_fn *taken,
                                void *context)
{
    redis_call(redis, SCRIPT_take_dispatcher_jobs, ARGS(ARG_NUMBER(most)),
               HANDLER(decode_dispatcher_jobs, taken, context));
}

void redis_give_back(struct redis_client *redis, int64_t number, bool counts_as_attempt)
{
    redis_call(redis, SCRIPT_give_back, ARGS(ARG_NUMBER(number), ARG_NUMBER(counts_as_attempt)), NO_HANDLER);
}

void redis_record(struct redis_client *redis, const struct outcome_record *record, redis_answer_fn *recorded,
                  void *context)
{
    redis_call_step(redis,
                    ARGS(ARG_TEXT("record"), ARG_NUMBER(record->number), ARG_BYTES(record->outcome),
                         ARG_NUMBER(record->replaces), ARG_JSON(record->description),
                         ARG_TEXT(refusal_name(record->session_end))),
                    HANDLER(decode_answer, recorded, context));
}

void redis_finish(struct redis_client *redis, const struct resp_array *numbers, redis_answer_fn *finished,
                  void *context)
{
    redis_call_step(redis, ARGS(ARG_TEXT("finish"), ARG_LIST(numbers)),
                    HANDLER(decode_answer, finished, context));
}

void redis_describe_session(struct redis_client *redis, const char *key, int64_t epoch,
                            const json_t *description)
{
    redis_call(redis, SCRIPT_describe_session, ARGS(ARG_TEXT(key), ARG_NUMBER(epoch), ARG_JSON(description)),
               NO_HANDLER);
}

void redis_end_session(struct redis_client *redis, const char *key, int64_t epoch, enum refusal end,
                       redis_answer_fn *ended, void *context)
{
    redis_call(redis, SCRIPT_end_session, ARGS(ARG_TEXT(key), ARG_NUMBER(epoch), ARG_TEXT(refusal_name(end))),
               HANDLER(decode_answer, ended, context));
}

static void decode_sweep(const struct reply_handler *handler, const redisReply *result)
{
    bool any_was_dispatcher = false;
    const redisReply *row;
    for (size_t i = 0; (row = reply_at(result, i)); i++) {
        log_warning("reclaimed the work of %s, which was silent for longer than its lease",
                    reply_text(row, 0));
        any_was_dispatcher |= strcmp(reply_text(row, 1), "dispatcher") == 0;
    }
    ((redis_swept_fn *)handler->callback)(handler->context, reply_count(result), any_was_dispatcher);
}

void redis_sweep(struct redis_client *redis, int64_t placement_wait_ms, redis_swept_fn *swept, void *context)
{
    redis_call(redis, SCRIPT_sweep, ARGS(ARG_NUMBER(placement_wait_ms), ARG_NUMBER(SESSION_END_KEPT_MS)),
               HANDLER(decode_sweep, swept, context));
}

static json_t *reply_json(const redisReply *reply, size_t index)
{
    struct error ignored;
    return json_text_parse(reply_slice(reply, index), &ignored);
}

static void decode_sessions(const struct reply_handler *handler, const redisReply *result)
{
    AUTO_JSON json_t *list = result ? json_array() : NULL;
    const redisReply *rows = reply_at(result, 1), *row;
    for (size_t i = 0; (row = reply_at(rows, i)); i++) {
        json_t *description = reply_json(row, 1);
        if (reply_number(row, 2))
            session_description_mark_busy(description, reply_number(result, 0));
        json_array_append_new(list, json_pack("[so]", reply_text(row, 0), description));
    }
    ((redis_json_fn *)handler->callback)(handler->context, list);
}

void redis_list_sessions(struct redis_client *redis, const char *tenant_prefix, const char *cursor,
                         size_t count, size_t room, redis_json_fn *listed, void *context)
{
    redis_call(redis, SCRIPT_list_sessions,
               ARGS(ARG_TEXT(tenant_prefix), ARG_TEXT(cursor), ARG_NUMBER(count), ARG_NUMBER(room)),
               HANDLER(decode_sessions, listed, context));
}

/* A worker's description is as old as its last heartbeat, so Redis's own counts replace those in it. */
static void decode_workers(const struct reply_handler *handler, const redisReply *result)
{
    AUTO_JSON json_t *list = result ? json_array() : NULL;
    const redisReply *row;
    for (size_t i = 0; (row = reply_at(result, i)); i++) {
        json_t *worker = reply_json(row, 0);
        json_object_set_new(json_member(worker, "slots"), "used", json_integer(reply_number(row, 1)));
        json_object_set_new(json_member(worker, "sessions"), "used", json_integer(reply_number(row, 2)));
        int64_t drain_until_ms = reply_number(row, 3);
        json_object_set_new(worker, "draining", json_boolean(drain_until_ms > 0));
        if (drain_until_ms > 0)
            json_object_set_new(worker, "drain_deadline", timestamp_to_json(drain_until_ms));
        json_array_append_new(list, worker);
    }
    ((redis_json_fn *)handler->callback)(handler->context, list);
}

void redis_list_workers(struct redis_client *redis, redis_json_fn *listed, void *context)
{
    redis_call(redis, SCRIPT_list_workers, &NO_ARG, HANDLER(decode_workers, listed, context));
}

void redis_report_activity(struct redis_client *redis, const json_t *counts, const json_t *failures)
{
    AUTO_RESP struct resp_array each = {0};
    for (size_t i = 0; i < json_array_size(failures); i++)
        resp_add(&each, ARGS(ARG_JSON(json_array_get(failures, i))));
    redis_call(redis, SCRIPT_report_activity, ARGS(ARG_JSON(counts), ARG_ALL(&each)), NO_HANDLER);
}

void redis_report_backlog(struct redis_client *redis, const json_t *unread)
{
    redis_call(redis, SCRIPT_report_backlog, ARGS(ARG_JSON(unread)), NO_HANDLER);
}

static json_t *parse_each(const redisReply *rows)
{
    json_t *list = json_array();
    for (size_t i = 0; i < reply_count(rows); i++)
        json_array_append_new(list, reply_json(rows, i));
    return list;
}

static void decode_observation(const struct reply_handler *handler, const redisReply *result)
{
    AUTO_JSON json_t *observation = result ? reply_json(result, 0) : NULL;
    json_object_set_new(observation, "history", parse_each(reply_at(result, 1)));
    json_object_set_new(observation, "failures", parse_each(reply_at(result, 2)));
    ((redis_json_fn *)handler->callback)(handler->context, observation);
}

void redis_observe(struct redis_client *redis, int steps, redis_json_fn *observed, void *context)
{
    redis_call(redis, SCRIPT_observe, ARGS(ARG_NUMBER(steps)),
               HANDLER(decode_observation, observed, context));
}
