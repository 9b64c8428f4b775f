/* Turns a result into an exit code and messages. A `result` parameter is `answer`, parsed. */
#pragma once

#include "common/base/base64.h"
#include "common/json/text.h"
#include "sandq/sandq.h"

/* These return a new reference to the result, or to its `data`, or NULL. */
json_t *outcome_parse(const sandq_result *answer);
json_t *outcome_data(const sandq_result *answer);

/* Returns 0 if the member is absent or is not a number. */
static inline double json_number_at(const json_t *object, const char *name)
{
    return json_number_value(json_member(object, name));
}

/* Appends the bytes of a base64 member. Returns false if it is absent or invalid. */
static inline bool json_decode_member(const json_t *object, const char *name, struct buffer *bytes)
{
    struct slice encoded = json_slice(json_member(object, name));
    return encoded.data && base64_decode(bytes, encoded);
}

static inline bool outcome_has_code(const sandq_result *answer, const char *code)
{
    return slice_is(slice_of(sandq_result_error_code(answer)), code);
}

int outcome_exit_code(const sandq_result *answer);

/* Fails unless the result's status is `ok`. */
int outcome_check(const sandq_result *answer, struct error *error);

/* Prints on stderr what the program's own output and exit code do not show. */
void outcome_explain(const sandq_result *answer, const json_t *result);
