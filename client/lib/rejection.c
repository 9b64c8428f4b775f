#include "client/lib/rejection.h"

#include "common/base/clock.h"
#include "common/protocol/result.h"
#include "common/protocol/validation/parse.h"

#include <inttypes.h>

void rejection_render(struct slice job_text, const struct problem *problem, int64_t serial,
                      struct buffer *result)
{
    /* With no room allowed, parsing gathers just the fields that a result echoes. */
    struct source source = {.topic = "client", .offset = serial, .timestamp = clock_wall_ms()};
    AUTO_JOB struct job job = {0};
    AUTO_PROBLEM struct problem ignored = {0};
    job_parse(job_text, &source, 0, &job, &ignored);

    struct error error;
    if (result_render(&job, &(struct result){.problem = *problem}, SIZE_MAX, result, &error) < 0)
        result->failed = true;
}

void rejection_too_large(struct problem *problem, int64_t max_record_bytes)
{
    problem_set(problem, PROBLEM_TOO_LARGE, NULL,
                "the job is larger than a record may be: %" PRId64 " bytes (max-record-bytes)",
                max_record_bytes);
}
