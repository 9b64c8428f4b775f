/* `sandq run --cases`: the flags that make a job a judged one, and its verdicts. */
#pragma once

#include "client/cli/options.h"

option_function read_cases, choose_compare, stop_on_failure;

/* A table of the verdicts on stdout. What the first case that is not ok wrote follows on stderr. */
void cases_show(const json_t *result);
