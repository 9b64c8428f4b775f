/* Turns a piece of the input of `sandq submit` into a job, or into a rejection that names its line. */
#pragma once

#include "client/cli/batch/splitter.h"
#include "client/cli/command_line/invocation.h"

/*
 * Fills `text` with the job, including --batch and --tenant, and returns true. For a bad piece, fills `text`
 * with the rejection and returns false. `index` counts the pieces from 0.
 */
bool line_check(const struct cli_invocation *invocation, const struct piece *piece, uint64_t index,
                struct buffer *text);

/* Appends the result. If libsandq refused to send the job, the error also gets the line's number. */
void line_append_result(const sandq_result *result, uint64_t line, struct buffer *text);
