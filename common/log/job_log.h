/* The log's line for a finished job. */
#pragma once

#include "common/log/log.h"
#include "common/protocol/result.h"

static inline struct log_subject log_subject_of(const struct job *job)
{
    return (struct log_subject){job_tenant(job), job->session, job->id, job->batch};
}

/*
 * Only a problem's `code` is logged, which may be empty, since its message may quote the job. Control jobs
 * are logged at debug level, since a terminal makes many.
 */
static inline void log_ending(const struct log_subject *subject, const char *op, bool is_control,
                              const char *status, const char *code)
{
    enum log_level level = strcmp(status, "error") == 0 ? LOG_LEVEL_WARNING
                           : is_control                 ? LOG_LEVEL_DEBUG
                                                        : LOG_LEVEL_INFO;
    log_about(level, subject, "%s: %s%s%s", op ? op : "job", status, *code ? ", " : "", code);
}

static inline void log_result(const struct job *job, const struct result *result)
{
    const struct log_subject subject = log_subject_of(job);
    log_ending(&subject, job->op ? job->op->name : NULL, job_has_trait(job, OP_CONTROL),
               result_status_name(result),
               result->problem.code == PROBLEM_NONE ? "" : problem_code_name(&result->problem));
}
