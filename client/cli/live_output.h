/*
 * Shows a job's output as its events come, and then whatever more its result has. Events may be lost or
 * repeated, and a job that is tried again starts afresh, so each piece is placed by its offset and compared
 * with what was shown there.
 */
#pragma once

#include "common/json/text.h"
#include "sandq/sandq.h"

/* Stands for a stream's bytes from `result_room` up to `end`, which are too many to keep. */
struct checksum {
    uint64_t end, hash;
};

struct live_stream {
    const char *name;
    int fd;
    uint64_t limit;     /* nothing past it is shown */
    size_t result_room; /* no result holds more */
    bool may_skip;      /* past `result_room`, over bytes that were lost: for people, and not for files */

    struct buffer start; /* what was shown, up to `result_room` */
    uint64_t shown;      /* the offset that comes next */
    uint64_t total;      /* what the program wrote, once the result is here */
    struct checksum of_shown, of_attempt;
    bool has_skipped;
    int write_failure; /* an errno, after which nothing is written */
};

struct live_output {
    struct live_stream streams[2];
    int attempt;
    int64_t next_seq; /* of that attempt's events */
};

/* For stdout and stderr. */
void live_output_init(struct live_output *live, uint64_t limit, size_t max_record_bytes);
void live_output_release(struct live_output *live);

/* Its context is a live_output. It waits for a slow reader. */
sandq_event_function live_output_on_event;

/* `result` is `answer`, parsed. */
void live_output_show_result(struct live_output *live, const sandq_result *answer, const json_t *result);

/* Whether events that are still on their way may have more than the result did. */
bool live_output_expects_more(const struct live_output *live, const json_t *result);

/* Says so, if what was shown is not what the program wrote. True if it is, as far as the limit. */
bool live_output_check(const struct live_output *live);
