/* What run and exec share: starting the job's program. */
#pragma once

#include "worker/ops/steps/steps.h"

/* Those of the sandbox and of the job, as a new object. */
json_t *task_variables(const struct task *task);

/* Appends the job's `command` or `argv`, and those variables as NAME=value. */
void task_add_command(const struct task *task, struct string_list *argv, struct string_list *env);

/*
 * Starts it in the job's `cwd` with the task's limits. Unless it has an input, as a compiler does, it is the
 * job's own program, with the job's `stdin` and `live_output`.
 */
enum step_result task_start_program(struct task *task, struct program_spec program, sandbox_ended_fn *ended);

/* For a task with `live_output`, whose program has an `on_output` of its own. */
sandbox_output_fn task_show_output;

/* False, with the task's problem, if the job's `cwd` or a full sandbox kept the program from starting. */
bool task_may_take_end(struct task *task, const struct program_end *end);

void string_list_add_json(struct string_list *list, const json_t *strings);
