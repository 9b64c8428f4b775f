#include "dispatcher/vouching.h"

#include <sys/param.h>

enum {
    PAUSE_MS = 80,            /* librdkafka rests for longer than this after a fetch from a deleted topic */
    SHORT_PARTITION = 65536,  /* more than a new partition gains before a round notices it */
    ROUND_LIFETIME_MS = 5000, /* longer than between idle rounds, and less than Kafka waits for a member */
};

double pace_note_record(struct pace *pace, int64_t offset, double now_ms)
{
    if (now_ms - pace->last_record_ms > PAUSE_MS)
        pace->last_pause_ms = now_ms;
    pace->last_record_ms = now_ms;
    return MAX(now_ms - ROUND_LIFETIME_MS, offset < SHORT_PARTITION ? pace->last_pause_ms : 0);
}

void pace_note_release(struct pace *pace, double now_ms)
{
    pace->last_record_ms = now_ms;
}
