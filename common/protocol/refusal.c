#include "common/protocol/refusal.h"

#define START_AFRESH "; session.create starts it afresh"
#define WORKER_MEMORY "worker_memory"

static const struct {
    const char *name;
    enum status status;
    enum problem_code code;
    const char *message, *field;
} refusals[] = {
    [REFUSAL_NONE] = {"", STATUS_OK},
    [REFUSAL_CANCELLED] = {"cancelled", STATUS_CANCELLED},
    [REFUSAL_PAST_DEADLINE] = {"past_deadline", STATUS_EXPIRED},
    [REFUSAL_NO_CAPACITY] = {"no_capacity", STATUS_ERROR, PROBLEM_NO_CAPACITY,
                             "no worker has the job's language, labels or GPUs, or room for its session"},
    [REFUSAL_WORKER_LOST] = {"worker_lost", STATUS_ERROR, PROBLEM_WORKER_LOST,
                             "the worker was lost while it had the job, and max_attempts is used up"},
    [REFUSAL_MAY_HAVE_RUN] =
        {"may_have_run", STATUS_ERROR, PROBLEM_SESSION_LOST,
         "the job may have started before its worker or its record was lost, so it is not "
         "run again"},
    [REFUSAL_ALREADY_GONE] = {"already_gone", STATUS_OK},
    [REFUSAL_NOT_FOUND] = {"not_found", STATUS_REJECTED, PROBLEM_SESSION_NOT_FOUND,
                           "there is no such session"},
    [REFUSAL_SCOPE_BOUND] = {"scope_bound", STATUS_REJECTED, PROBLEM_SCOPE_BOUND,
                             "the scope was first used in another session, and stays bound to that one",
                             "scope"},
    [REFUSAL_SESSION_QUOTA] = {"session_quota", STATUS_REJECTED, PROBLEM_LIMIT_EXCEEDED,
                               "the tenant has as many sessions as the operator's tenant-sessions allows",
                               "session"},
    [REFUSAL_SUPERSEDED] = {"superseded", STATUS_REJECTED, PROBLEM_SUPERSEDED,
                            "another client had taken the batch over before this job reached Kafka"},
    [REFUSAL_SESSION_EXPIRED] = {"session_expired", STATUS_REJECTED, PROBLEM_SESSION_EXPIRED,
                                 "the session was idle for longer than its ttl_ms" START_AFRESH},
    [REFUSAL_SESSION_CLOSED] = {"session_closed", STATUS_REJECTED, PROBLEM_SESSION_CLOSED,
                                "the session was destroyed" START_AFRESH},
    [REFUSAL_SESSION_LOST] = {"session_lost", STATUS_ERROR, PROBLEM_SESSION_LOST,
                              "the session's sandbox is gone, and its state with it" START_AFRESH},
    [REFUSAL_SESSION_EVICTED] = {"session_evicted", STATUS_ERROR, PROBLEM_SESSION_LOST,
                                 "the worker ran out of memory and ended the session, which was the largest "
                                 "sandbox of the tenant that used the most" START_AFRESH},
    [REFUSAL_UNKNOWN] = {"unknown", STATUS_ERROR, PROBLEM_INTERNAL,
                         "the job was ended for a reason that this release does not know"},
};

const char *refusal_name(enum refusal refusal)
{
    return refusals[refusal].name;
}

enum refusal refusal_from_name(const char *name)
{
    enum refusal refusal = REFUSAL_NONE;
    while (refusal < REFUSAL_UNKNOWN && strcmp(refusals[refusal].name, name) != 0)
        refusal++;
    return refusal;
}

void refusal_apply(enum refusal refusal, struct result *result)
{
    result->status = refusals[refusal].status;
    if (refusals[refusal].code != PROBLEM_NONE)
        problem_set(&result->problem, refusals[refusal].code, refusals[refusal].field, "%s",
                    refusals[refusal].message);
    if (refusal == REFUSAL_MAY_HAVE_RUN)
        problem_add_detail(&result->problem, "may_have_run", json_true());
    if (refusal == REFUSAL_SESSION_EVICTED)
        problem_blame_worker_memory(&result->problem);
}

void problem_blame_worker_memory(struct problem *problem)
{
    problem_add_detail(problem, "reason", json_string(WORKER_MEMORY));
}

bool problem_blames_worker_memory(const struct problem *problem)
{
    const char *reason = json_string_value(json_object_get(problem->details, "reason"));
    return reason && strcmp(reason, WORKER_MEMORY) == 0;
}

bool job_is_poll(const struct job *job)
{
    return job->op->id == OP_ID_process_read && job_int64(job, "wait_ms", 0) > 0;
}

enum refusal refusal_without_session(const struct job *job, enum refusal end)
{
    if (job_has_trait(job, OP_ENDS_SESSION))
        return REFUSAL_ALREADY_GONE;
    if (job_has_trait(job, OP_STARTS_AFRESH))
        return REFUSAL_NONE;
    if (end != REFUSAL_NONE)
        return end;
    return job->may_create ? REFUSAL_NONE : REFUSAL_NOT_FOUND;
}
