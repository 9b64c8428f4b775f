/* run: a program, a context's cell, or a program with cases. */
#include "worker/ops/contexts/cell.h"
#include "worker/ops/contexts/context.h"
#include "worker/ops/endpoints/desktop.h"
#include "worker/ops/judge/judge.h"
#include "worker/ops/packages/install.h"
#include "worker/ops/steps/build.h"
#include "worker/ops/steps/content.h"
#include "worker/ops/steps/program.h"

static void on_code_end(void *context, struct program_end *end)
{
    struct task *task = context;
    task_take_code_end(task, task->language->run, end, &task->result);
    task_resume(task);
}

static enum step_result step_run_code(struct task *task)
{
    return task_run_code(task, job_field(&task->job, "args"), NULL, on_code_end);
}

static step_fn *const program_steps[] = {step_build, step_run_code, step_collect_files, NULL};
static step_fn *const cell_steps[] = {step_run_cell, step_collect_files, NULL};

static enum step_result step_branch(struct task *task)
{
    if (job_field(&task->job, "context"))
        return task_call_steps(task, cell_steps);
    return task_call_steps(task, job_field(&task->job, "cases") ? judge_steps : program_steps);
}

step_fn *const run_handler[] = {
    step_check_limits, step_choose_language, step_check_context, step_check_desktop,
    step_open_sandbox, step_apply_limits,    step_start_desktop, step_install_packages,
    step_write_files,  step_load_input,      step_branch,        NULL,
};
