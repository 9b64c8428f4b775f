/* All of the sandbox's subprocesses: at most one in the foreground, and those in the background. */
#pragma once

#include "worker/guest/agent/processes/subprocess.h"
#include "worker/guest/agent/usage/memory_guard.h"
#include "worker/guest/agent/usage/usage_reporter.h"

enum {
    SUBPROCESS_TABLE_POLL_COUNT = TREE_COUNT * SUBPROCESS_POLL_COUNT,
};

/* A subprocess whose START has come, but which has not started. Zeroed is none. */
struct pending_subprocess {
    uint32_t stream;
    struct subprocess_start start;
    struct buffer strings, code;
    struct input_pipe input; /* only gives credit */
};

/* Start with {.channel = ...}. */
struct subprocess_table {
    struct channel *channel;
    struct buffer strings, code;       /* for the next START */
    struct pending_subprocess loading; /* the foreground subprocess, while its stdin file is filled */
    struct subprocess *of_tree[TREE_COUNT];
    struct memory_guard guard;
    struct usage_reporter reporter;
};

/* False for an invalid frame. */
bool subprocess_table_receive(struct subprocess_table *table, const struct frame *frame);

/* Fills in what to wait for and for how long, and returns how many entries that took. */
size_t subprocess_table_prepare_poll(struct subprocess_table *table,
                                     struct pollfd fds[SUBPROCESS_TABLE_POLL_COUNT], int *wait_ms);

/* `had_events` is false if the poll only timed out. */
void subprocess_table_after_poll(struct subprocess_table *table, bool had_events);

/* Call it on SIGCHLD. Returns false if it has left children for another call. */
bool subprocess_table_reap(struct subprocess_table *table);

/* The foreground's stream, if that has SUBPROCESS_OWNS_TUNNELS and made the connection `fd`. Otherwise 0. */
uint32_t subprocess_table_find_owner(const struct subprocess_table *table, int fd);

/*
 * A sandbox may have few descriptors: no more than the worker's hard limit. So a new process or connection
 * leaves this many free, for the session's next job and its connections.
 */
enum descriptor_reserve {
    RESERVE_AFTER_CONNECTION = 24,
    RESERVE_AFTER_PROCESS = 64,
};

bool descriptors_have_room(enum descriptor_reserve reserve);
