/*
 * Decides when a fetched record can be trusted to belong to this topic and this dispatcher. Pure.
 *
 * librdkafka fetches on at the old position when a topic has been re-created, and hands out prefetched
 * records when the partition has gone to another dispatcher. Only the group's commit shows either: it is
 * gone, or cannot be written. So a successful commit round validates what was fetched before it.
 *
 * Waiting for a round would slow every job, so a record does not wait if it was fetched within moments of a
 * round, or of a validated record. Behind a backlog, a record is fetched long before it is read. librdkafka
 * does not say when, so that time is bracketed by looks at its queue.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Start from a zeroed one. Times are monotonic. */
struct topic_validation {
    double unchanged_at_ms; /* the topic had not been re-created by then */
};

/* When the entries at the head of one partition's queue were fetched. Start from a zeroed one. */
struct fetch_times {
    double empty_at_ms; /* when the queue was last seen empty */
    double after_ms, by_ms;
    size_t entries_left; /* to which those two times apply */
};

/* The queue had no entry at `now_ms`. */
void fetch_times_note_empty(struct fetch_times *times, double now_ms);

/* An entry has been taken from the queue, which then had `queued` more. */
void fetch_times_note_entry(struct fetch_times *times, size_t queued, double now_ms);

/* A seek has dropped what was queued. */
void fetch_times_note_seek(struct fetch_times *times);

/* Returns the earliest start of a round that validates the entry just taken. */
double validation_earliest_round(const struct topic_validation *topic, const struct fetch_times *times,
                                 double now_ms);

/* The entry just taken has been validated. */
void validation_note_passed(struct topic_validation *topic, const struct fetch_times *times);
