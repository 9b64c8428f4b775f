#include "worker/ops/steps/program.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "worker/ops/steps/content.h"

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
    if (end->no_room)
        return problem_set(
            &task->result.problem, PROBLEM_LIMIT_EXCEEDED, NULL,
            "the sandbox has no room for another process or terminal: end one, or raise limits.pids");
    if (!end->bad_cwd)
        return true;
    return problem_set(&task->result.problem,
                       end->bad_cwd->number == EACCES ? PROBLEM_NOT_ALLOWED : PROBLEM_NOT_FOUND, "cwd",
                       "cwd: %s", end->bad_cwd->message);
}

void string_list_add_json(struct string_list *list, const json_t *strings)
{
    for (size_t i = 0; i < json_array_size(strings); i++)
        string_list_add(list, json_string_value(json_array_get(strings, i)));
}

json_t *task_variables(const struct task *task)
{
    json_t *variables = alloc_checked(json_copy(task->allocation->environment.env));
    variables_merge(variables, job_field(&task->job, "env"));
    return variables;
}

void task_show_output(void *task, bool is_stderr, struct slice bytes)
{
    events_output(events_of_task(task), is_stderr ? EVENT_STDERR : EVENT_STDOUT, bytes);
}

static size_t write_stdin(struct task *task, struct slice bytes, bool closes)
{
    return sandbox_write_input(task->sandbox, bytes, closes);
}

static void on_streaming_program_end(void *context, struct program_end *end)
{
    struct job_input *input = job_input_of(context);
    input->write = NULL;
    input->program_ended(context, end);
}

enum step_result task_start_program(struct task *task, struct program_spec program, sandbox_ended_fn *ended)
{
    if (!program.input.data && !program.on_output && events_of_task(task)) {
        program.on_output = task_show_output;
        program.enough_output = MAX(events_lossless_bytes(events_of_task(task)), 0);
    }
    struct job_input *job_input = job_input_of(task);
    program.streams_input = !program.input.data && job_input->is_streamed;
    if (program.streams_input) {
        job_input->write = write_stdin;
        job_input->program_ended = TAKE_AND_LEAVE(ended, on_streaming_program_end);
    }
    const struct content *input = program.input.data ? NULL : &job_input->content;
    struct input_file file;
    if (input && input->is_file) {
        file = (struct input_file){input->fd, (uint64_t)input->size};
        program.input_file = &file;
    } else if (input) {
        program.input = input->bytes;
    }
    program.cwd = json_string_value(job_field(&task->job, "cwd"));
    program.limits = task->limits;
    /* A compile is no part of the set-up: it has a usage of its own. */
    if (!task->result.ran && (!task->result.compile || task->result.compile->is_cached))
        task->result.setup_ms = clock_monotonic_ms() - task->started_at_ms;
    sandbox_run(task->sandbox, &program, ended, task);
    return STEP_WAITING;
}

void task_add_command(const struct task *task, struct string_list *argv, struct string_list *env)
{
    const char *command = json_string_value(job_field(&task->job, "command"));
    if (command) {
        /* Named by its path, so that the job's own PATH cannot hide it; "--" keeps the command from being a
         * flag. */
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
