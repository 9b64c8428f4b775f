/* Makes a piece of `submit`'s input into a job, or into a result that names its line and what is wrong with
 * it. */
#pragma once

#include "client/cli/invocation.h"
#include "client/cli/splitter.h"

/*
 * True if `text` is now the job, with --batch and --tenant put in; false if it is the rejection. `index`
 * counts the pieces from 0.
 */
bool line_check(const struct invocation *invocation, const struct piece *piece, uint64_t index,
                struct buffer *text);

/* Appends the result, with the line named in it if it is libsandq that would not send the job. */
void line_append_result(const sandq_result *result, uint64_t line, struct buffer *text);
