/* How the end of one of a language's commands becomes a result. */
#pragma once

#include "worker/executor/task.h"

/* Gives it to `result`. False, with the task's problem, if the command `words` never started. */
bool task_take_code_end(struct task *task, const json_t *words, struct program_end *end,
                        struct result *result);
