/* What a result means to someone at a shell. `result` is `answer`, parsed. */
#pragma once

#include "common/base/error.h"
#include "sandq/sandq.h"

#include <jansson.h>

int outcome_exit_code(const sandq_result *answer);

/* For an operation's result: anything but `ok` is a failure. */
int outcome_check(const sandq_result *answer, struct error *error);

/* Says on stderr whatever the program's own output and exit code cannot. */
void outcome_explain(const sandq_result *answer, const json_t *result);
