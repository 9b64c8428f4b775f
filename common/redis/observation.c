#include "common/redis/observation.h"

#include "common/json/text.h"
#include "common/redis/store_call.h"

void store_report_activity(struct store *store, const json_t *counts, const json_t *failures)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_json(&arguments, counts);
    for (size_t i = 0; i < json_array_size(failures); i++)
        command_add_json(&arguments, json_array_get(failures, i));
    store_call(store, SCRIPT_report_activity, &arguments, NULL, (struct pending){0});
}

void store_report_backlog(struct store *store, const json_t *unread)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_json(&arguments, unread);
    store_call(store, SCRIPT_report_backlog, &arguments, NULL, (struct pending){0});
}

static json_t *parse(const redisReply *reply)
{
    struct error ignored;
    return json_text_parse(reply_slice(reply), &ignored);
}

static json_t *parse_each(const redisReply *rows)
{
    json_t *list = json_array();
    for (size_t i = 0; i < reply_count(rows); i++)
        json_array_append_new(list, parse(reply_at(rows, i)));
    return list;
}

static void decode_observation(const struct pending *pending, const redisReply *answer)
{
    AUTO_JSON json_t *observation = answer ? parse(reply_at(answer, 0)) : NULL;
    json_object_set_new(observation, "history", parse_each(reply_at(answer, 1)));
    json_object_set_new(observation, "failures", parse_each(reply_at(answer, 2)));
    ((store_list_fn *)pending->callback)(pending->context, observation);
}

void store_observe(struct store *store, int steps, store_list_fn *observed, void *context)
{
    AUTO_COMMAND struct command arguments = {0};
    command_add_number(&arguments, steps);
    store_call(store, SCRIPT_observe, &arguments, decode_observation, PENDING(observed, context));
}
