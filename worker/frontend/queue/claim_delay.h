/*
 * Lets a large worker's freed slots share one call to Redis, which costs far more than a job within the call.
 *
 * The delay applies only while stateless jobs queue for every slot. It ends once an eighth of the slots are
 * free, or after an eighth of the time that the first of their jobs ran. So the slots idle for a sixteenth of
 * the time at most on average, and a worker with under 16 slots never waits.
 */
#pragma once

#include "common/redis/client.h"

struct claim_delay {
    struct redis_client *redis;
    int64_t slots;
    struct trigger *timeout; /* the owner's; it must call claim_delay_end() */

    bool is_saturated; /* the last claim filled every slot, and left a backlog */
    int64_t freed_slots;
};

static inline bool claim_delay_is_on(const struct claim_delay *delay)
{
    return delay->freed_slots > 0;
}

/* Call it before the job's outcome goes to Redis, since the outcome waits too. */
void claim_delay_note_finish(struct claim_delay *delay, bool is_stateless, double ran_ms);

void claim_delay_end(struct claim_delay *delay);
