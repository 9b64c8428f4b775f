/*
 * Shows a job's output as its events come, and then whatever more its result has. Events may be lost or
 * repeated, and a job that is tried again starts afresh, so each piece is placed by its offset and compared
 * with what was shown there.
 */
#pragma once

#include "common/json/text.h"
#include "sandq/sandq.h"

/* A hash of a stream's bytes from `result_room` up to `end`, which are too many to keep. */
struct output_checksum {
    uint64_t end, hash;
};

struct live_stream {
    const char *name;
    int fd;
    uint64_t limit;     /* no byte past this offset is shown */
    size_t result_room; /* the most output that a result can hold */
    bool may_skip;      /* a terminal may skip lost bytes past `result_room`; a file may not */

    struct buffer start; /* what was shown, up to `result_room` */
    uint64_t shown;      /* the offset that comes next */
    uint64_t total;      /* what the program wrote, once the result is here */
    struct output_checksum of_shown, of_attempt;
    bool has_skipped;
    int write_failure; /* an errno, after which nothing is written */
};

struct live_output {
    struct live_stream streams[2];
    int attempt;
    int64_t next_seq; /* of that attempt's events */
};

void live_output_init(struct live_output *live, uint64_t limit, size_t max_record_bytes);
void live_output_release(struct live_output *live);

/* The callback's context is a live_output. It blocks while the reader of the output is slow. */
sandq_event_function live_output_on_event;

/* `result` is `answer`, parsed. */
void live_output_show_result(struct live_output *live, const sandq_result *answer, const json_t *result);

/* Whether events that are still on their way may have more than the result did. */
bool live_output_expects_more(const struct live_output *live, const json_t *result);

/* Returns true if the program's output was shown exactly, up to the limit. Prints any difference. */
bool live_output_check(const struct live_output *live);
