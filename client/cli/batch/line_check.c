#include "client/cli/batch/line_check.h"

#include "client/cli/command_line/job_fields.h"
#include "common/base/clock.h"
#include "common/protocol/result.h"
#include "common/protocol/validation/parse.h"

#include <inttypes.h>

static void splice_value(struct buffer *text, const char *name, const json_t *value)
{
    if (!value)
        return;
    AUTO_BUFFER struct buffer value_text = {0};
    json_text_append(&value_text, value);
    job_splice(text, name, buffer_slice(&value_text));
}

static void name_line(struct buffer *result, uint64_t line)
{
    AUTO_JSON json_t *error = json_text_parse_member(buffer_slice(result), "error");
    const char *message = json_member_string(error, "message");
    if (!message)
        return;
    job_set(error, "message", json_sprintf("line %" PRIu64 ": %s", line, message));
    job_set(error, "details.line", json_integer((json_int_t)line));
    splice_value(result, "error", error);
}

static bool lacks(const struct buffer *text, const char *name)
{
    struct slice own = json_text_member(buffer_slice(text), name);
    return !own.data || slice_is(own, "null");
}

static void splice_flags(struct buffer *text, const struct cli_invocation *invocation)
{
    if (!invocation->label_is_generated || lacks(text, "batch"))
        splice_value(text, "batch", json_member(invocation->job, "batch"));
    if (json_member(invocation->job, "tenant") && lacks(text, "tenant"))
        splice_value(text, "tenant", json_member(invocation->job, "tenant"));
}

bool line_check(const struct cli_invocation *invocation, const struct piece *piece, uint64_t index,
                struct buffer *text)
{
    size_t max_size = (size_t)invocation->settings.max_record_bytes;
    buffer_resize(text, 0);
    buffer_append(text, piece->text.data, piece->text.size);
    if (text->size <= max_size)
        splice_flags(text, invocation);

    struct source source = {.topic = "input", .offset = (int64_t)index, .timestamp = clock_wall_ms()};
    AUTO_JOB struct job job = {0};
    AUTO_RESULT struct result rejection = {0};
    if (job_parse(buffer_slice(text), &source, max_size, &job, &rejection.problem))
        return true;
    if (piece->fault)
        problem_set(&rejection.problem, PROBLEM_INVALID_JSON, NULL, "%s", piece->fault);
    else if (text->size > max_size) /* only the job's start was kept, so its size is unknown */
        problem_set(&rejection.problem, PROBLEM_TOO_LARGE, NULL,
                    "the job is larger than a record may be: %zu bytes (max-record-bytes)", max_size);

    struct error error;
    buffer_resize(text, 0);
    text->failed |= result_render(&job, &rejection, SIZE_MAX, text, &error) < 0;
    splice_flags(text, invocation);
    name_line(text, piece->line);
    return false;
}

void line_append_result(const sandq_result *result, uint64_t line, struct buffer *text)
{
    struct slice whole;
    whole.data = sandq_result_json(result, &whole.size);
    buffer_append(text, whole.data, whole.size);
    if (sandq_result_error_code(result) &&
        slice_is(json_text_member(json_text_member(whole, "source"), "topic"), "\"client\""))
        name_line(text, line);
}
