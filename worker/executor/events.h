/*
 * Live output and life-cycle events. A writer makes the events of one job's attempt, or of one process. It
 * numbers them, joins small writes, cuts between characters and bounds the rate. It drops the output that it
 * has no room for, and says so, unless the job's `live_output` is "all". Nothing here blocks or calls back
 * from within a call, and every function accepts NULL for a writer.
 */
#pragma once

#include "common/config/settings.h"
#include "common/loop/loop.h"
#include "common/protocol/event.h"
#include "worker/executor/hooks.h"

/* Where a front end takes the events. */
struct event_sink {
    /* Output waits while this is false, and is dropped once too much waits. */
    bool (*has_room)(void *context);
    void (*publish)(void *context, const struct event_record *record);
    bool only_live;       /* leaves out all but the events of jobs with `live_output` */
    bool never_times_out; /* a lack of room only means a slow reader, so output waits without a timeout */
};

/* What all of a worker's writers share. */
struct events {
    struct event_base *base;
    const struct settings *settings;
    struct spool_budget *spool_budget;
    struct event_sink sink; /* while this is zeroed, events go nowhere */
    void *context;
    size_t waiting_bytes;
};

/* `process` is NULL for the job's own output. Returns NULL if there would be no events to write. */
struct event_writer *event_writer_new(struct events *events, const struct job *job,
                                      const struct assignment *assignment, const char *process);

/* Adds the stream's next bytes, which may be cut anywhere. */
void event_writer_add(struct event_writer *writer, enum event_stream stream, struct slice bytes);

/* How much of each stream is delivered without loss, however fast it comes. -1 if output may be dropped. */
int64_t event_writer_lossless_bytes(const struct event_writer *writer);

/* Call this after the last output. If lossless output still waits, it returns true and `drained` follows. */
bool event_writer_drain(struct event_writer *writer, loop_fn *drained, void *context);

/* Sends the rest of the output, and frees the writer. Returns how many events it has written in all. */
int64_t event_writer_close(struct event_writer *writer);

/* Closes the writer with a process.exited event. `exit_code` is -1 after a signal. */
void event_writer_exit(struct event_writer *writer, int exit_code, int signal);

/* Publishes how a session ended, or with REFUSAL_NONE that it was created. */
void events_publish_session(const struct events *events, const json_t *description, enum refusal end);
