/* The order of each call's arguments, and of its answer, is the one that its script in lua/ documents. */
#include "common/redis/calls.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "common/protocol/cluster.h"
#include "common/redis/store_call.h"

static void decode_answer(const struct pending *pending, const redisReply *answer)
{
    bool declined = reply_count(answer) > 0 && reply_number(reply_at(answer, 0)) == 0;
    if (pending->callback)
        ((store_answer_fn *)pending->callback)(pending->context, !answer    ? STORE_FAILED
                                                                 : declined ? STORE_NO
                                                                            : STORE_YES);
}

static struct taken_job decode_taken_job(const redisReply *row)
{
    return (struct taken_job){
        .number = reply_number(reply_at(row, 0)),
        .record = reply_slice(reply_at(row, 1)),
        .attempt = (int)reply_number(reply_at(row, 2)),
    };
}

static void decode_claim(const struct pending *pending, const redisReply *answer)
{
    const redisReply *numbers = reply_at(answer, 1), *rows = reply_at(answer, 2);
    AUTO_FREE int64_t *cancels = alloc_zeroed(reply_count(numbers), sizeof *cancels);
    for (size_t i = 0; i < reply_count(numbers); i++)
        cancels[i] = reply_number(reply_at(numbers, i));

    AUTO_FREE struct taken_job *jobs = alloc_zeroed(reply_count(rows), sizeof *jobs);
    for (size_t i = 0; i < reply_count(rows); i++) {
        const redisReply *row = reply_at(rows, i);
        jobs[i] = decode_taken_job(row);
        jobs[i].epoch = reply_number(reply_at(row, 3));
        jobs[i].opens_session = reply_number(reply_at(row, 4));
        jobs[i].is_concurrent = reply_number(reply_at(row, 5));
        jobs[i].memory_mib = reply_number(reply_at(row, 6));
        jobs[i].is_bulk = reply_number(reply_at(row, 7));
    }
    struct taken taken = {reply_number(reply_at(answer, 0)),
                          jobs,
                          reply_count(rows),
                          cancels,
                          reply_count(numbers),
                          reply_number(reply_at(answer, 3)),
                          reply_number(reply_at(answer, 4))};
    ((store_taken_fn *)pending->callback)(pending->context, answer ? &taken : NULL);
}

void store_claim(struct store *store, const struct room *room, store_taken_fn *taken, void *context)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_number(&arguments, room->free_slots);
    command_add_number(&arguments, room->takes_shared);
    command_add_number(&arguments, room->is_empty);
    command_add_number(&arguments, room->free_mib);
    command_add_number(&arguments, room->usual_mib);
    command_add_number(&arguments, room->ceiling_mib);
    command_add_text(&arguments, room->busy && !*room->busy ? " " : room->busy);
    store_step(store, "claim", &arguments, decode_claim, PENDING(taken, context));
}

static void decode_answers(const struct pending *pending, const redisReply *answer)
{
    const redisReply *rows = reply_at(answer, 1);
    AUTO_FREE struct taken_job *jobs = alloc_zeroed(reply_count(rows), sizeof *jobs);
    for (size_t i = 0; i < reply_count(rows); i++) {
        const redisReply *row = reply_at(rows, i);
        jobs[i] = decode_taken_job(row);
        jobs[i].refusal = refusal_from_name(reply_text(reply_at(row, 3)));
        jobs[i].outcome = reply_slice(reply_at(row, 4));
        jobs[i].note = reply_text(reply_at(row, 5));
    }
    struct taken taken = {
        .now_ms = reply_number(reply_at(answer, 0)), .jobs = jobs, .job_count = reply_count(rows)};
    ((store_taken_fn *)pending->callback)(pending->context, answer ? &taken : NULL);
}

void store_take_answers(struct store *store, int64_t most, store_taken_fn *taken, void *context)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_number(&arguments, most);
    store_call(store, SCRIPT_take_answers, &arguments, decode_answers, PENDING(taken, context));
}

void store_give_back(struct store *store, int64_t number, bool counts_as_attempt)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_number(&arguments, number);
    command_add_number(&arguments, counts_as_attempt);
    store_call(store, SCRIPT_give_back, &arguments, NULL, (struct pending){0});
}

void store_record(struct store *store, const struct recording *recording, store_answer_fn *recorded,
                  void *context)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_number(&arguments, recording->number);
    command_add(&arguments, recording->outcome);
    command_add_number(&arguments, recording->amends);
    command_add_json(&arguments, recording->description);
    command_add_text(&arguments, refusal_name(recording->session_end));
    store_step(store, "record", &arguments, decode_answer, PENDING(recorded, context));
}

void store_finish(struct store *store, const int64_t *numbers, size_t count, store_answer_fn *finished,
                  void *context)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_number(&arguments, (int64_t)count);
    for (size_t i = 0; i < count; i++)
        command_add_number(&arguments, numbers[i]);
    store_step(store, "finish", &arguments, decode_answer, PENDING(finished, context));
}

void store_describe_session(struct store *store, const char *key, int64_t epoch, const json_t *description)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_text(&arguments, key);
    command_add_number(&arguments, epoch);
    command_add_json(&arguments, description);
    store_call(store, SCRIPT_describe_session, &arguments, NULL, (struct pending){0});
}

void store_end_session(struct store *store, const char *key, int64_t epoch, enum refusal end,
                       store_answer_fn *ended, void *context)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_text(&arguments, key);
    command_add_number(&arguments, epoch);
    command_add_text(&arguments, refusal_name(end));
    store_call(store, SCRIPT_end_session, &arguments, decode_answer, PENDING(ended, context));
}

static void decode_sweep(const struct pending *pending, const redisReply *answer)
{
    bool any_was_dispatcher = false;
    for (size_t i = 0; i < reply_count(answer); i++) {
        const redisReply *row = reply_at(answer, i);
        log_warning("reclaimed the work of %s, which was silent for longer than its lease",
                    reply_text(reply_at(row, 0)));
        any_was_dispatcher |= strcmp(reply_text(reply_at(row, 1)), "dispatcher") == 0;
    }
    ((store_swept_fn *)pending->callback)(pending->context, reply_count(answer), any_was_dispatcher);
}

void store_sweep(struct store *store, int64_t placement_wait_ms, store_swept_fn *swept, void *context)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_number(&arguments, placement_wait_ms);
    command_add_number(&arguments, SESSION_END_KEPT_MS);
    store_call(store, SCRIPT_sweep, &arguments, decode_sweep, PENDING(swept, context));
}

static json_t *parse_reply(const redisReply *reply)
{
    struct error ignored;
    return json_text_parse(reply_slice(reply), &ignored);
}

static void decode_sessions(const struct pending *pending, const redisReply *answer)
{
    AUTO_JSON json_t *list = answer ? json_array() : NULL;
    const redisReply *rows = reply_at(answer, 1);
    for (size_t i = 0; i < reply_count(rows); i++) {
        const redisReply *row = reply_at(rows, i);
        json_t *description = parse_reply(reply_at(row, 1));
        if (reply_number(reply_at(row, 2)))
            session_description_mark_busy(description, reply_number(reply_at(answer, 0)));
        json_array_append_new(list, json_pack("[so]", reply_text(reply_at(row, 0)), description));
    }
    ((store_list_fn *)pending->callback)(pending->context, list);
}

void store_list_sessions(struct store *store, const char *tenant_prefix, const char *cursor, size_t count,
                         size_t room, store_list_fn *listed, void *context)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_text(&arguments, tenant_prefix);
    command_add_text(&arguments, cursor);
    command_add_number(&arguments, (int64_t)count);
    command_add_number(&arguments, (int64_t)room);
    store_call(store, SCRIPT_list_sessions, &arguments, decode_sessions, PENDING(listed, context));
}

static void describe_draining(json_t *worker, int64_t until_ms)
{
    json_object_set_new(worker, "draining", json_boolean(until_ms > 0));
    if (until_ms > 0) {
        char deadline[TIMESTAMP_SIZE];
        timestamp_format(until_ms, deadline);
        json_object_set_new(worker, "drain_deadline", json_string(deadline));
    }
}

/* A description is a heartbeat old, so the counts come from the leases. */
static void decode_workers(const struct pending *pending, const redisReply *answer)
{
    AUTO_JSON json_t *list = answer ? json_array() : NULL;
    for (size_t i = 0; i < reply_count(answer); i++) {
        const redisReply *row = reply_at(answer, i);
        json_t *worker = parse_reply(reply_at(row, 0));
        json_object_set_new(json_member(worker, "slots"), "used",
                            json_integer(reply_number(reply_at(row, 1))));
        json_object_set_new(json_member(worker, "sessions"), "used",
                            json_integer(reply_number(reply_at(row, 2))));
        describe_draining(worker, reply_number(reply_at(row, 3)));
        json_array_append_new(list, worker);
    }
    ((store_list_fn *)pending->callback)(pending->context, list);
}

void store_list_workers(struct store *store, store_list_fn *listed, void *context)
{
    store_call(store, SCRIPT_list_workers, NULL, decode_workers, PENDING(listed, context));
}
