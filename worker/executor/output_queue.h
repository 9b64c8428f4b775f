/*
 * Output that must not be dropped, on its way to becoming events. Both streams wait in one queue, in the
 * order in which they were written: a little in memory, and the rest in the worker's spool.
 */
#pragma once

#include "common/protocol/event.h"
#include "worker/services/blobs/spool.h"

/* Start with {.budget = ...}. */
struct output_queue {
    struct spool_budget *budget;
    struct buffer oldest, newest; /* blocks of pieces; those between the two are in the spool */
    size_t taken;                 /* of `oldest` */
    struct spool *spool;
    int64_t spool_read, spool_written;
};

/* Empties the queue, which can be used again. */
void output_queue_release(struct output_queue *queue);

/* A failure means that the spool is full. The queue still has these bytes, but must be given no more. */
int output_queue_add(struct output_queue *queue, enum event_stream stream, struct slice bytes,
                     struct error *error);

bool output_queue_is_empty(const struct output_queue *queue);

/* Takes the oldest piece of a queue that is not empty. `bytes` is borrowed until the queue is next used. */
int output_queue_take(struct output_queue *queue, enum event_stream *stream, struct slice *bytes,
                      struct error *error);
