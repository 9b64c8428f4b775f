/* All of the sandbox's tasks: at most one in the foreground, and those in the background. */
#pragma once

#include "worker/agent/guard.h"
#include "worker/agent/task.h"

enum {
    TASKS_POLL_COUNT = TREE_COUNT * TASK_POLL_COUNT,
};

/* A task that has been ordered, and not started. Zeroed is none. */
struct pending_task {
    uint32_t stream;
    struct task_start start;
    struct buffer strings, code;
    struct inlet input; /* only gives credit */
};

/* Start with {.channel = ...}. */
struct tasks {
    struct channel *channel;
    struct buffer strings, code; /* of the next one */
    struct pending_task loading; /* the foreground task, while its stdin file is filled */
    struct task *of_tree[TREE_COUNT];
    struct guard guard;
};

/* False for a frame that makes no sense. */
bool tasks_receive(struct tasks *tasks, const struct frame *frame);

/* Fills in what to wait for and for how long, and returns how many entries that took. */
size_t tasks_prepare_poll(struct tasks *tasks, struct pollfd fds[TASKS_POLL_COUNT], int *wait_ms);

/* `stirred` says that the poll did not just run out of time. */
void tasks_after_poll(struct tasks *tasks, bool stirred);

/* Call on SIGCHLD. False if it has left some for another call. */
bool tasks_reap(struct tasks *tasks);

/* The stream of the task that is to be named as the maker of this connection to the agent, or 0. */
uint32_t tasks_owner_of_connection(const struct tasks *tasks, int fd);
