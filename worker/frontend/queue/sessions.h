/* Keeps the executor's sessions and their leases in Redis in step. For queue_front.c, whose state this has.
 */
#pragma once

#include "common/member/member.h"
#include "worker/executor/executor.h"

#include <sys/queue.h>

struct queue_front {
    const struct settings *settings;
    struct executor *executor;
    struct member member;

    LIST_HEAD(, claim) claims;
    struct trigger *look, *health_check, *step_forward, *ask_again;
    int64_t budget_mib, promised_mib;
    bool standing_back; /* its runtime has just failed a job, which another worker should get */
    bool claiming, wants_claim;
    bool was_accepting;
    bool has_declined; /* Redis has been told that it accepts nothing, perhaps between two checks of health */
    bool hurried;
    double leave_by_ms;
};

/* Hooks of the executor, and one of the member. The context is the front. */
void queue_on_session_opened(void *context, const char *key, int64_t epoch, const json_t *description);
void queue_on_session_due(void *context, const char *key, int64_t epoch);
void queue_on_session_lost(void *context, const char *key, int64_t epoch);
void queue_on_session_refused(void *context, const char *key, int64_t epoch);

/* Has the job's session told what becomes of the posting. */
void queue_settle_on_delivery(struct queue_front *front, const struct job *job, int64_t epoch,
                              struct posting *posting);
