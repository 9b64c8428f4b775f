#include "worker/frontend/queue/claim_delay.h"

#include <sys/param.h>

enum {
    FRACTION = 8,
    LONGEST_MS = 50,
};

void claim_delay_note_finish(struct claim_delay *delay, bool is_stateless, double ran_ms)
{
    if (!is_stateless || !delay->is_saturated || delay->freed_slots + 1 >= delay->slots / FRACTION) {
        claim_delay_end(delay);
    } else if (delay->freed_slots++ == 0) {
        redis_hold_steps(delay->redis, true);
        trigger_after(delay->timeout, MIN((int64_t)ran_ms / FRACTION, LONGEST_MS));
    }
}

void claim_delay_end(struct claim_delay *delay)
{
    if (TAKE_AND_LEAVE(delay->freed_slots, 0) == 0)
        return;
    trigger_cancel(delay->timeout);
    redis_hold_steps(delay->redis, false);
}
