/* Starts a job's program, and turns the way in which it ended into a result. */
#pragma once

#include "worker/ops/steps/steps.h"

/* The environment variables of the sandbox and of the job, as a new object. */
json_t *task_variables(const struct task *task);

/* Appends the job's `command` or `argv`, and those variables as NAME=value. */
void task_add_command(const struct task *task, struct string_list *argv, struct string_list *env);

/*
 * Starts a program in the job's `cwd` with the task's limits. Unless the program brings its own input, as a
 * compiler does, it gets the job's `stdin` and `live_output`.
 */
enum step_result task_start_program(struct task *task, struct program_spec program, sandbox_ended_fn *ended);

/* Sends output as events. A program with its own `on_output` calls this for a job with `live_output`. */
sandbox_output_fn task_show_output;

/* False, with the task's problem, if the job's `cwd` or a full sandbox kept the program from starting. */
bool task_may_take_end(struct task *task, const struct program_end *end);

/* Gives `result` the status, the output and the usage of a program that ran. */
void result_take_end(struct result *result, struct program_end *end);

void string_list_add_json(struct string_list *list, const json_t *strings);

/* Blames the memory limit if the program failed and, by `rules`, died of a refused allocation. */
void program_end_read_crash_report(struct program_end *end, const json_t *rules);

/* Gives `result` the end of a language's command `words`. False, with a problem, if it never started. */
bool task_take_code_end(struct task *task, const json_t *words, struct program_end *end,
                        struct result *result);
