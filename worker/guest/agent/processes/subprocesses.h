/* All of the sandbox's subprocesses: at most one in the foreground, and those in the background. */
#pragma once

#include "worker/guest/agent/processes/subprocess.h"
#include "worker/guest/agent/usage/memory_guard.h"

enum {
    SUBPROCESSES_POLL_COUNT = TREE_COUNT * SUBPROCESS_POLL_COUNT,
};

/* A subprocess that has been ordered, and not started. Zeroed is none. */
struct pending_subprocess {
    uint32_t stream;
    struct subprocess_start start;
    struct buffer strings, code;
    struct inlet input; /* only gives credit */
};

/* Start with {.channel = ...}. */
struct subprocesses {
    struct channel *channel;
    struct buffer strings, code;       /* of the next one */
    struct pending_subprocess loading; /* the foreground subprocess, while its stdin file is filled */
    struct subprocess *of_tree[TREE_COUNT];
    struct guard guard;
};

/* False for a frame that makes no sense. */
bool subprocesses_receive(struct subprocesses *subprocesses, const struct frame *frame);

/* Fills in what to wait for and for how long, and returns how many entries that took. */
size_t subprocesses_prepare_poll(struct subprocesses *subprocesses,
                                 struct pollfd fds[SUBPROCESSES_POLL_COUNT], int *wait_ms);

/* `stirred` says that the poll did not just run out of time. */
void subprocesses_after_poll(struct subprocesses *subprocesses, bool stirred);

/* Call on SIGCHLD. False if it has left some for another call. */
bool subprocesses_reap(struct subprocesses *subprocesses);

/* The stream of the subprocess that is to be named as the maker of this connection to the agent, or 0. */
uint32_t subprocesses_owner_of_connection(const struct subprocesses *subprocesses, int fd);

/* How many a use leaves free, so that the session's next job, and then its connections, still get theirs. */
enum descriptor_reserve {
    RESERVE_AFTER_CONNECTION = 24,
    RESERVE_AFTER_PROCESS = 64,
};

bool descriptors_have_room(enum descriptor_reserve reserve);
