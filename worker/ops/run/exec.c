/* exec: a shell command, or a program with its arguments. */
#include "worker/ops/steps/content.h"
#include "worker/ops/steps/program.h"

static void on_command_end(void *context, struct program_end *end)
{
    struct task *task = context;
    program_end_read_crash_report(end, languages_command_crash_rules(task->executor->services.languages));
    if (task_may_take_end(task, end))
        result_take_end(&task->result, end);
    task_resume(task);
}

static enum step_result step_run_command(struct task *task)
{
    AUTO_STRING_LIST struct string_list argv = {0}, env = {0};
    task_add_command(task, &argv, &env);
    return task_start_program(
        task, (struct program_spec){.argv = string_list_items(&argv), .env = string_list_items(&env)},
        on_command_end);
}

step_fn *const exec_handler[] = {
    step_check_limits, step_open_sandbox, step_apply_limits,  step_write_files,
    step_load_input,   step_run_command,  step_collect_files, NULL,
};
