/* What a job's program and a background process share: their environment, and how their end is read. */
#pragma once

#include "worker/sandbox/request.h"

/* The `environment` of a struct subprocess_spec. The caller releases it. */
struct buffer program_environment(const struct sandbox *sandbox, const char *const *chosen, bool uses_proxy);

struct usage program_usage(const struct subprocess_usage *usage);
enum limit program_limit_of(enum end_reason end_reason);

/* Fills in all but the output; `end` may point at `failure`. False if the agent is broken. */
bool program_take_end(const struct sandbox *sandbox, struct program_end *end,
                      const struct subprocess_end *subprocess, struct error *failure);
