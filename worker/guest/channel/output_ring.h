/*
 * Memory that a job shares with the agent, and that buffers its standard output beside the pipe. A write to
 * it takes no system call, and what is in it outlasts the job, however that ends. Its bytes come before all
 * that is in the pipe. The job's end is worker/guest/startup/python/ring_writer.c.
 */
#pragma once

#include "common/base/slice.h"
#include "worker/guest/channel/messages.h"

#include <fcntl.h>
#include <stdatomic.h>

enum {
    OUTPUT_RING_FD = SUBPROCESS_CONTROL_FD, /* no subprocess has both */
    OUTPUT_RING_BYTES = 1 << 18,
    OUTPUT_RING_SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL,
};

/* The counts are of bytes, and wrap around. The job can change every field, so the agent trusts none. */
struct output_ring {
    _Atomic uint64_t pipe_inode; /* 0 until the agent has mapped the ring */
    _Atomic int32_t writer;      /* the pid of the one process that appends, or 0 */
    _Atomic uint32_t written;    /* by the job */
    _Atomic uint32_t taken;      /* by the agent */
    _Atomic uint32_t piped;      /* what the agent has read from the pipe; a futex */
    char bytes[OUTPUT_RING_BYTES];
};

/* The agent's end. Without a ring `fd` is -1, and the functions below do nothing. */
struct ring_reader {
    int fd; /* owned, until the ring is mapped */
    struct output_ring *mapped;
    uint32_t taken, piped;
};

/* Returns a descriptor of a new ring, or -1 with errno. */
int output_ring_create(void);

/* Call it after each read from the pipe. The first call maps the ring, so a silent job costs no mapping. */
void ring_reader_count_piped(struct ring_reader *reader, int pipe_fd, size_t size);

/* Hands what the job has appended to `take`, in up to two parts. */
void ring_reader_drain(struct ring_reader *reader, void (*take)(void *context, struct slice bytes),
                       void *context);

void ring_reader_close(struct ring_reader *reader);
