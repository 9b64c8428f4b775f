#include "dispatcher/fetch/fetch_validation.h"

#include <sys/param.h>

enum {
    PAUSE_MS = 80,            /* librdkafka rests for longer than this after a fetch from a deleted topic */
    ROUND_LIFETIME_MS = 5000, /* longer than between idle rounds, and less than Kafka waits for a member */
};

void fetch_times_note_empty(struct fetch_times *times, double now_ms)
{
    times->empty_at_ms = now_ms;
    times->entries_left = 0;
}

void fetch_times_note_entry(struct fetch_times *times, size_t queued, double now_ms)
{
    if (times->entries_left > 0) {
        times->entries_left--;
        return;
    }
    times->after_ms = times->empty_at_ms;
    times->by_ms = now_ms;
    times->entries_left = queued;
}

void fetch_times_note_seek(struct fetch_times *times)
{
    times->entries_left = 0;
}

double validation_earliest_round(const struct topic_validation *topic, const struct fetch_times *times,
                                 double now_ms)
{
    double needed_ms = times->by_ms - PAUSE_MS;
    return MAX(now_ms - ROUND_LIFETIME_MS, topic->unchanged_at_ms < needed_ms ? needed_ms : 0);
}

void validation_note_passed(struct topic_validation *topic, const struct fetch_times *times)
{
    topic->unchanged_at_ms = MAX(topic->unchanged_at_ms, times->after_ms);
}
