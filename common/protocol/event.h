/* Events as text. A buffer's `failed` says that memory ran out. */
#pragma once

#include "common/protocol/refusal.h"

enum event_stream {
    EVENT_STDOUT,
    EVENT_STDERR,
    EVENT_STREAM_COUNT,
};

/* An event as a Kafka record. The headers that it lacks are absent slices. */
struct event_record {
    struct slice key;
    struct slice id;
    struct slice batch;
    struct slice traceparent;
    struct slice correlation;
    struct slice value;
};

/* Appends the members that every event of a job's attempt repeats. `process` may be NULL. */
void event_describe_origin(struct buffer *origin, const struct job *job, int attempt, const char *worker,
                           const char *process);

struct output_piece {
    enum event_stream stream;
    uint64_t offset;
    uint64_t dropped_before;
    struct slice bytes;
};

/* Each of these appends one line of JSON, without the newline. */
void event_render_output(struct buffer *text, struct slice origin, int64_t seq,
                         const struct output_piece *piece);
void event_render_exit(struct buffer *text, struct slice origin, int64_t seq, int exit_code, int signal);

/* Says how the described session ended, or with REFUSAL_NONE that it was created. */
void event_render_session(struct buffer *text, const json_t *description, enum refusal end);
