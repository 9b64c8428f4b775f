/*
 * Lets a large worker's freed slots share one call to Redis, which costs far more than a job within the call.
 *
 * A delay ends once a fraction of the running jobs has finished, or after that fraction of a job's usual
 * time:
 *
 *   an eighth   while stateless jobs queue for every slot
 *   a half      for those, and for bulk jobs, while the CPUs are busy and a free slot loses next to nothing
 *
 * A worker that runs under 16 jobs never waits. Nor does a session's job, or one that Redis wakes it for.
 */
#pragma once

#include "common/redis/client.h"

struct claim_delay {
    struct redis_client *redis;
    struct trigger *timeout; /* the owner's; it must call claim_delay_end() */

    bool is_saturated; /* the last claim filled every slot, and left a backlog */
    bool is_claim_due; /* so no delay begins */
    double usual_ms;
    int64_t slots_to_free; /* before the delay ends; 0 while it is off */
    struct cpu_load {
        double measured_at_ms, idle_ms;
        bool is_busy;
    } cpus;
};

struct finished_job {
    bool is_stateless, is_bulk;
    double ran_ms;
    int64_t running; /* the worker's jobs in slots */
};

/* Call it before the job's outcome goes to Redis, since the outcome waits too. */
void claim_delay_note_finish(struct claim_delay *delay, const struct finished_job *job);

void claim_delay_end(struct claim_delay *delay);

/* Call it while no claim is under way. If it returns true, the outcomes go to Redis with any next claim. */
bool claim_delay_lets_claim(struct claim_delay *delay);
