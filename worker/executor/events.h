/*
 * Live output and life-cycle events. A feed is the events of one job's attempt, or of one process. It numbers
 * them, joins small writes, cuts between characters and bounds the rate; what it has no room for, it drops
 * and says so. With a `live_output` of "all" it drops nothing, and the rate is the sink's. Nothing here
 * blocks or calls back from within a call, and whatever takes a feed accepts NULL.
 */
#pragma once

#include "common/loop/loop.h"
#include "common/protocol/event.h"

struct executor;
struct feed;
struct session;
struct task;

/* For operations. */

/* The feed of the task's own output, which ends with the task. NULL unless its job has `live_output`. */
struct feed *events_of_task(struct task *task);

/* For the process that the task starts. It outlives the task, and has output only with `live_output`. */
struct feed *events_open_process(const struct task *task, const char *process);

/* The stream's next bytes, cut anywhere. */
void events_output(struct feed *feed, enum event_stream stream, struct slice bytes);

/* How much of each stream it delivers without loss, however fast that comes. -1 if it may drop output. */
int64_t events_lossless_bytes(const struct feed *feed);

/* No more output will come. False if none that must not be dropped is waiting, and else `drained` follows. */
bool events_drain(struct feed *feed, loop_fn *drained, void *context);

/* The stream's next `size` bytes were dropped before they got here. */
void events_skip(struct feed *feed, enum event_stream stream, uint64_t size);

/* Sends the rest of the output, then process.exited, and frees the feed. `exit_code` is -1 after a signal. */
void events_process_exited(struct feed *feed, int exit_code, int signal);

/* Sends the rest of the output, and frees the feed. Returns how many events it has had in all. */
int64_t events_close(struct feed *feed);

/* For the executor. */

void events_session_created(struct session *session);

/* Says nothing of a session that was never announced, or where `end` is REFUSAL_NONE. */
void events_session_ended(struct session *session, enum refusal end);

/* For front ends. */

struct event_sink {
    /* Output waits while this is false, and is dropped once too much does. */
    bool (*has_room)(void *context);
    void (*publish)(void *context, const struct event_record *record);
    bool only_live;  /* leaves out all but the events of jobs with `live_output` */
    bool is_patient; /* a lack of room comes from a slow reader, and is no fault to give up on */
};

struct events {
    struct event_sink sink; /* zeroed: events go nowhere */
    void *context;
    size_t waiting_bytes; /* of all feeds */
};

/* `sink` may be NULL. */
void events_set_sink(struct executor *executor, const struct event_sink *sink, void *context);
