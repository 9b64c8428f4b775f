/* The result of a job that never left the client. */
#pragma once

#include "common/base/buffer.h"
#include "common/protocol/problem.h"

#include <stdint.h>

/* Its `source` has the topic "client", and `serial` for an offset. Sets `result->failed` if it cannot. */
void rejection_render(struct slice job_text, const struct problem *problem, int64_t serial,
                      struct buffer *result);

void rejection_too_large(struct problem *problem, int64_t max_record_bytes);
