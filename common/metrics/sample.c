#include "common/metrics/sample.h"

#include "common/alloc/alloc.h"
#include "common/base/utf8.h"
#include "common/json/text.h"

#include <ctype.h>
#include <sys/param.h>

#define NONE "none"
#define UNKNOWN "unknown"

#define COPY(member, from) sample_copy_text(member, sizeof(member), from)

void sample_copy_text(char *text, size_t size, struct slice from)
{
    size_t used = 0;
    for (size_t at = 0; at < from.size;) {
        bool is_valid;
        struct slice next = {from.data + at, utf8_next(slice_skip(from, at), &is_valid)};
        at += next.size;
        if (!is_valid || (unsigned char)next.data[0] < ' ')
            next = slice_of(UTF8_REPLACEMENT);
        if (used + next.size >= size)
            break;
        memcpy(text + used, next.data, next.size);
        used += next.size;
    }
    text[used] = '\0';
}

/* If no worker has looked the language up, its name is as the job spelt it. */
static const char *language_of(const struct job *job, const struct result *result)
{
    if (result->language)
        return result->language;
    if (result->problem.code == PROBLEM_UNKNOWN_LANGUAGE)
        return UNKNOWN;
    const char *named = json_string_value(job_field(job, "language"));
    if (named || !job_has_trait(job, OP_HAS_LANGUAGE))
        return named ? named : NONE;
    return job_is_in_session(job) ? UNKNOWN : DEFAULT_LANGUAGE;
}

static void add_usage(struct sample *sample, double wall_ms, double peak_bytes)
{
    sample->ran = true;
    sample->run_ms += wall_ms;
    sample->memory_byte_ms += wall_ms * peak_bytes;
}

static double known(int64_t amount)
{
    return (double)MAX(amount, 0);
}

static void add_run(struct sample *sample, const struct result *result)
{
    if (!result || !result->ran)
        return;
    const struct usage *usage = &result->usage;
    add_usage(sample, known(usage->wall_us) / 1e3, known(usage->memory_peak_bytes));
}

struct sample *sample_new(const struct job *job, const struct result *result)
{
    struct sample *sample = NEW(struct sample);
    COPY(sample->op, slice_of(job->op ? job->op->name : UNKNOWN));
    COPY(sample->status, slice_of(result_status_name(result)));
    if (result->problem.code != PROBLEM_NONE)
        COPY(sample->code, slice_of(problem_code_name(&result->problem)));
    COPY(sample->language, slice_of(language_of(job, result)));
    for (char *letter = sample->language; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    COPY(sample->tenant, job_tenant(job));
    COPY(sample->id, job->id);
    COPY(sample->session, job->session);
    COPY(sample->worker, slice_of(result->worker));
    sample->is_control = job_has_trait(job, OP_CONTROL);
    sample->exit_code = result->ran ? result->exit_code : -1;
    sample->attempt = result->attempt;
    sample->queue_ms = MAX(result->queue_ms, 0);
    add_run(sample, result);
    add_run(sample, result->compile);
    return sample;
}

static struct slice text_of(const json_t *object, const char *name, const char *otherwise)
{
    struct slice text = json_slice(json_member(object, name));
    return text.data ? text : slice_of(otherwise);
}

static double number_of(const json_t *object, const char *name)
{
    return json_number_value(json_member(object, name));
}

static void add_run_from_json(struct sample *sample, const json_t *result)
{
    const json_t *usage = json_member(result, "usage");
    if (usage)
        add_usage(sample, number_of(usage, "wall_ms"), number_of(usage, "memory_peak_bytes"));
}

struct sample *sample_from_json(const json_t *result)
{
    struct sample *sample = NEW(struct sample);
    COPY(sample->op, text_of(result, "op", UNKNOWN));
    COPY(sample->status, text_of(result, "status", UNKNOWN));
    COPY(sample->code, text_of(json_member(result, "error"), "code", ""));
    COPY(sample->language, slice_of(UNKNOWN));
    COPY(sample->tenant, text_of(result, "tenant", DEFAULT_TENANT));
    AUTO_BUFFER struct buffer number = {0};
    if (json_is_number(json_member(result, "id")))
        json_text_append(&number, json_member(result, "id"));
    COPY(sample->id, text_of(result, "id", number.data));
    COPY(sample->session, text_of(result, "session", ""));
    COPY(sample->worker, text_of(result, "worker", ""));
    const struct op *op = op_find(sample->op);
    sample->is_control = op && (op->traits & OP_CONTROL);
    sample->exit_code = (int)json_int64(json_member(result, "exit_code"), -1);
    sample->attempt = (int)json_int64(json_member(result, "attempt"), 1);
    sample->queue_ms = number_of(json_member(result, "timing"), "queue_ms");
    add_run_from_json(sample, result);
    add_run_from_json(sample, json_member(result, "compile"));
    return sample;
}

void sample_mark_undeliverable(struct sample *sample)
{
    if (!sample)
        return;
    const struct result instead = {.problem.code = PROBLEM_INTERNAL};
    COPY(sample->status, slice_of(result_status_name(&instead)));
    COPY(sample->code, slice_of(problem_code_name(&instead.problem)));
}
