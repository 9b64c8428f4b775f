/* The log's line for a finished job. */
#pragma once

#include "common/log/log.h"
#include "common/protocol/result.h"

static inline struct log_subject log_subject_of(const struct job *job)
{
    return (struct log_subject){job_tenant(job), job->session, job->id, job->batch};
}

/* A rejection's message may quote the job, so only its code is given. A terminal makes many control jobs. */
static inline void log_result(const struct job *job, const struct result *result)
{
    const struct log_subject subject = log_subject_of(job);
    bool has_problem = result->problem.code != PROBLEM_NONE;
    enum log_level level = has_problem && !problem_is_rejection(&result->problem) ? LOG_LEVEL_WARNING
                           : job_has_trait(job, OP_CONTROL)                       ? LOG_LEVEL_DEBUG
                                                                                  : LOG_LEVEL_INFO;
    log_about(level, &subject, "%s: %s%s%s", job->op ? job->op->name : "job", result_status_name(result),
              has_problem ? ", " : "", has_problem ? problem_code_name(&result->problem) : "");
}
