/* What a job's program and a background process share: their variables, their way out and their end. */
#pragma once

#include "worker/sandbox/request.h"

/* For struct subprocess_spec. The caller releases it. */
struct buffer program_environment(const struct sandbox *sandbox, const char *const *chosen, bool uses_proxy);

struct usage program_usage(const struct subprocess_usage *usage);
enum limit program_limit_of(enum end_reason end_reason);

/* Fills in all but the output, and may point at `failure`. False, with `failure`, if the agent is of no use.
 */
bool program_take_end(struct program_end *end, const struct subprocess_end *subprocess,
                      struct error *failure);
