/* install, and the `packages` of a run. */
#include "worker/ops/steps.h"

enum step_result step_install_packages(struct task *task)
{
    if (job_field(&task->job, "packages"))
        problem_set(&task->result.problem, PROBLEM_NOT_ALLOWED, "packages",
                    "this worker installs no packages");
    return STEP_DONE;
}

step_fn *const install_handler[] = {
    step_check_limits, step_choose_language,  step_open_sandbox,
    step_apply_limits, step_install_packages, NULL,
};
