/* How the end of one of a language's commands becomes a result. */
#pragma once

#include "worker/executor/task.h"

/* Gives it the memory limit if the program failed, and by `rules` it died of an allocation that was refused.
 */
void program_end_read_crash_report(struct program_end *end, const json_t *rules);

/* Gives it to `result`. False, with the task's problem, if the command `words` never started. */
bool task_take_code_end(struct task *task, const json_t *words, struct program_end *end,
                        struct result *result);
