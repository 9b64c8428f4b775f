/* Turns a result into an exit code and messages. A `result` parameter is `answer`, parsed. */
#pragma once

#include "common/json/text.h"
#include "sandq/sandq.h"

/* Returns a new reference, or NULL if the result is not JSON. */
json_t *outcome_parse(const sandq_result *answer);

/* Returns 0 if the member is absent or is not a number. */
static inline double json_number_at(const json_t *object, const char *name)
{
    return json_number_value(json_member(object, name));
}

int outcome_exit_code(const sandq_result *answer);

/* Fails unless the result's status is `ok`. */
int outcome_check(const sandq_result *answer, struct error *error);

/* Prints on stderr what the program's own output and exit code do not show. */
void outcome_explain(const sandq_result *answer, const json_t *result);
