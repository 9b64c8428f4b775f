/*
 * Whether a record can be taken for what its offset says. Pure.
 *
 * librdkafka fetches on at the old position when a topic has been re-created, and hands out what it had
 * prefetched when the partition has gone to another dispatcher. Only the group's commit shows either: it is
 * gone, or cannot be written. So a round of commits that goes through vouches for what was fetched before it.
 *
 * Waiting for a round would slow every job, so a record waits only after a long time without one, or after a
 * pause in which a short topic could have been made anew and have outgrown the position.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Of one topic. Start from a zeroed one. Times are monotonic. */
struct pace {
    double last_record_ms;
    double last_pause_ms; /* when it ended */
};

/* A record has been read. Returns when a round must have begun to vouch for it. */
double pace_note_record(struct pace *pace, int64_t offset, double now_ms);

/* The wait for that round was no pause of the topic's. */
void pace_note_release(struct pace *pace, double now_ms);
