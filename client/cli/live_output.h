/*
 * Shows a job's output as its events come, and then whatever more its result has. Events may be lost or
 * repeated, and a job that is tried again starts afresh, so each piece is placed by its offset and compared
 * with what was shown there.
 */
#pragma once

#include "common/protocol/json_text.h"
#include "sandq/sandq.h"

#include <stdio.h>

struct live_stream {
    const char *name;
    FILE *out;
    uint64_t limit;     /* nothing past it is shown */
    size_t result_room; /* no result holds more */
    bool may_skip;      /* past `result_room`, over bytes that were lost: for people, and not for files */

    struct buffer start; /* what was shown, up to `result_room` */
    uint64_t shown;      /* the offset that comes next */
    uint64_t heard;      /* the furthest that any piece reached */
};

struct live_output {
    struct live_stream streams[2];
    int attempt;
    uint64_t events;
};

/* For stdout and stderr. */
void live_output_init(struct live_output *live, uint64_t limit, size_t max_record_bytes);
void live_output_release(struct live_output *live);

void live_stream_show(struct live_stream *stream, uint64_t offset, struct slice bytes);

/* Its context is a live_output. */
sandq_event_function live_output_on_event;

/* `result` is `answer`, parsed. */
void live_output_show_result(struct live_output *live, const sandq_result *answer, const json_t *result);

/* Whether events that are still on their way may have more than the result did. */
bool live_output_expects_more(const struct live_output *live, const json_t *result);

/* Says so, if the program wrote more than was shown. */
void live_output_explain_cuts(const struct live_output *live, const json_t *result);
