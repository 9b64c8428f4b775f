#include "worker/ops/steps/program.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "worker/ops/steps/content.h"
#include "worker/services/languages/catalog/crash_reports.h"

#include <sys/param.h>

static enum status status_of(const struct program_end *end)
{
    if (end->cancelled)
        return STATUS_CANCELLED;
    if (end->limit_hit != LIMIT_NONE)
        return end->limit_hit == LIMIT_MEMORY_MIB ? STATUS_OUT_OF_MEMORY : STATUS_TIMEOUT;
    return end->exit_code == 0 ? STATUS_OK : STATUS_FAILED;
}

void result_take_end(struct result *result, struct program_end *end)
{
    result->ran = true;
    result->status = status_of(end);
    result->exit_code = end->exit_code;
    result->signal = end->signal;
    result->limit_hit = end->limit_hit;
    result->limits_reached = program_limits_reached(end);
    result->out = TAKE_AND_LEAVE(end->out, (struct output){0});
    result->err = TAKE_AND_LEAVE(end->err, (struct output){0});
    result->usage = end->usage;
}

bool task_may_take_end(struct task *task, const struct program_end *end)
{
    if (end->lacked_memory) {
        task_fail_for_memory(task, "the program failed while the worker had run out of memory");
        task_add_detail(task, "may_have_run", json_true());
        return false;
    }
    if (end->no_room)
        return task_fail(
            task, PROBLEM_LIMIT_EXCEEDED, NULL,
            "the sandbox has no room for another process or terminal: end one, or raise limits.pids");
    if (!end->bad_cwd)
        return true;
    return task_fail(task, end->bad_cwd->number == EACCES ? PROBLEM_NOT_ALLOWED : PROBLEM_NOT_FOUND, "cwd",
                     "cwd: %s", end->bad_cwd->message);
}

void string_list_add_json(struct string_list *list, const json_t *strings)
{
    for (size_t i = 0; i < json_array_size(strings); i++)
        string_list_add(list, json_string_value(json_array_get(strings, i)));
}

json_t *task_variables(const struct task *task)
{
    json_t *variables = alloc_checked(json_copy(task->allocation->options.env));
    merge_members(variables, job_field(&task->job, "env"));
    return variables;
}

void task_show_output(void *task, bool is_stderr, struct slice bytes)
{
    event_writer_add(task_event_writer(task), is_stderr ? EVENT_STDERR : EVENT_STDOUT, bytes);
}

static size_t write_stdin(struct task *task, struct slice bytes, bool closes)
{
    return sandbox_write_input(task->sandbox, bytes, closes);
}

static void on_streaming_program_end(void *context, struct program_end *end)
{
    struct job_input *input = job_input_of(context);
    input->write = NULL;
    input->has_ended = true;
    input->program_ended(context, end);
}

enum step_result task_start_program(struct task *task, struct program_spec program, sandbox_ended_fn *ended)
{
    if (!program.input.data && !program.on_output && task_event_writer(task)) {
        program.on_output = task_show_output;
        program.enough_output = MAX(event_writer_lossless_bytes(task_event_writer(task)), 0);
    }
    struct job_input *job_input = job_input_of(task);
    program.streams_input = !program.input.data && job_input->is_streamed;
    if (program.streams_input) {
        job_input->write = write_stdin;
        job_input->program_ended = TAKE_AND_LEAVE(ended, on_streaming_program_end);
    }
    const struct content *input = &job_input->content;
    const struct input_file file = {input->fd, (uint64_t)input->size};
    if (!program.input.data) {
        program.input = input->bytes;
        program.input_file = input->is_file ? &file : NULL;
    }
    program.cwd = job_string(&task->job, "cwd");
    program.limits = task->limits;
    /* A compile is no part of the set-up: it has a usage of its own. */
    if (!task->result.ran && (!task->result.compile || task->result.compile->is_cached))
        task->result.setup_ms = task_age_ms(task);
    sandbox_run(task->sandbox, &program, ended, task);
    return STEP_WAITING;
}

void task_add_command(const struct task *task, struct string_list *argv, struct string_list *env)
{
    const char *command = job_string(&task->job, "command");
    if (command) {
        /* The job's PATH must not hide the shell, and the command must not be taken for a flag. */
        const char *const words[] = {"/bin/sh", "-c", "--", command, "sh"};
        for (size_t i = 0; i < LENGTH_OF(words); i++)
            string_list_add(argv, words[i]);
    }
    string_list_add_json(argv, job_field(&task->job, "argv"));

    AUTO_JSON json_t *variables = task_variables(task);
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value)
        string_list_take(env, alloc_printf("%s=%s", name, json_string_value(value)));
}

void program_end_read_crash_report(struct program_end *end, const json_t *rules)
{
    if (end->exit_code != 0 && end->limit_hit == LIMIT_NONE && !end->cancelled &&
        crash_cause_of(rules, end->exit_code, end->signal, &end->err) == CRASH_OUT_OF_MEMORY)
        end->limit_hit = LIMIT_MEMORY_MIB;
}

/* A virtual machine whose heap was sized from the memory limit gives up just before it reaches the limit. */
static void notice_full_heap(const struct language *language, struct program_end *end)
{
    if (language->out_of_heap && end->exit_code != 0 && end->limit_hit == LIMIT_NONE &&
        output_mentions(&end->err, language->out_of_heap))
        end->limit_hit = LIMIT_MEMORY_MIB;
}

bool task_take_code_end(struct task *task, const json_t *words, struct program_end *end,
                        struct result *result)
{
    /* A missing program is the job's own failure if the job should have built it. */
    const char *program = json_string_value(json_array_get(words, 0));
    if (end->not_found && !strstr(program, "{build}"))
        return task_fail(task, PROBLEM_LANGUAGE_UNAVAILABLE, "language",
                         "%s needs the program %s, which is not on the PATH in the image %s",
                         task->language->name, program, task->allocation->options.image);
    if (!task_may_take_end(task, end))
        return false;
    program_end_read_crash_report(end, task->language->crash_rules);
    notice_full_heap(task->language, end);
    result_take_end(result, end);
    return true;
}
