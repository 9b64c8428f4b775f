/* run and exec. */
#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/string_list.h"
#include "common/protocol/json_text.h"
#include "worker/ops/steps.h"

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
    result->out = TAKE_AND_LEAVE(end->out, (struct output){0});
    result->err = TAKE_AND_LEAVE(end->err, (struct output){0});
    result->usage = end->usage;
}

static void on_program_end(void *context, struct program_end *end)
{
    struct task *task = context;
    struct result *result = &task->result;
    if (end->bad_cwd) {
        problem_set(&result->problem,
                    end->bad_cwd->number == EACCES ? PROBLEM_NOT_ALLOWED : PROBLEM_NOT_FOUND, "cwd",
                    "cwd: %s", end->bad_cwd->message);
    } else {
        result_take_end(result, end);
    }
    task_resume(task);
}

static void add_strings(struct string_list *list, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        string_list_add(list, json_string_value(json_array_get(array, i)));
}

static void extend_search_paths(json_t *variables, const json_t *search_path)
{
    const char *name;
    json_t *folder;
    json_object_foreach ((json_t *)search_path, name, folder) {
        const char *others = json_string_value(json_object_get(variables, name));
        json_object_set_new(variables, name,
                            others && *others ? json_sprintf("%s:%s", json_string_value(folder), others)
                                              : json_incref(folder));
    }
}

static void add_variables(struct string_list *list, const struct task *task)
{
    AUTO_JSON json_t *variables = alloc_checked(json_copy(task->enclosure->environment.env));
    variables_merge(variables, job_field(&task->job, "env"));
    if (task->language)
        extend_search_paths(variables, task->language->search_path);

    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value)
        string_list_take(list, alloc_printf("%s=%s", name, json_string_value(value)));
}

static enum step_result start_program(struct task *task, const struct string_list *argv)
{
    AUTO_STRING_LIST struct string_list env = {0};
    add_variables(&env, task);
    AUTO_BUFFER struct buffer decoded = {0};
    struct program_spec program = {
        .argv = string_list_items(argv),
        .env = string_list_items(&env),
        .cwd = json_string_value(job_field(&task->job, "cwd")),
        .input = content_of(task->job.document, "stdin", &decoded),
        .code_name = task->language ? task->language->file : NULL,
        .code = json_slice(job_field(&task->job, "code")),
        .limits = task->limits,
    };
    task->result.setup_ms = clock_monotonic_ms() - task->started_at_ms;
    sandbox_run(task->sandbox, &program, on_program_end, task);
    return STEP_WAITING;
}

static enum step_result step_run_code(struct task *task)
{
    const struct language *language = task->language;
    AUTO_STRING_LIST struct string_list argv = {0};
    for (size_t i = 0; i < json_array_size(language->run); i++) {
        const char *word = json_string_value(json_array_get(language->run, i));
        string_list_take(&argv, strcmp(word, "{source}") == 0
                                    ? alloc_printf(SANDBOX_CODE_DIR "/%s", language->file)
                                    : alloc_string(word));
    }
    add_strings(&argv, job_field(&task->job, "args"));
    return start_program(task, &argv);
}

static enum step_result step_run_command(struct task *task)
{
    AUTO_STRING_LIST struct string_list argv = {0};
    const char *command = json_string_value(job_field(&task->job, "command"));
    if (command) {
        /* Named by its path, so that the job's own PATH cannot hide it; "--" keeps the command from being a
         * flag. */
        const char *const words[] = {"/bin/sh", "-c", "--", command, "sh"};
        for (size_t i = 0; i < LENGTH_OF(words); i++)
            string_list_add(&argv, words[i]);
    }
    add_strings(&argv, job_field(&task->job, "argv"));
    return start_program(task, &argv);
}

step_fn *const run_handler[] = {
    step_check_limits, step_choose_language,  step_open_sandbox,
    step_apply_limits, step_install_packages, step_write_files,
    step_run_code,     step_collect_files,    NULL,
};

step_fn *const exec_handler[] = {
    step_check_limits,
    step_open_sandbox,
    step_apply_limits,
    step_write_files,
    step_run_command,
    step_collect_files,
    NULL,
};
