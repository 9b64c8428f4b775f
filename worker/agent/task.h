/* One task, from its first frame to its last (see messages.h). */
#pragma once

#include "worker/agent/meter.h"
#include "worker/agent/relay.h"

#include <poll.h>

enum task_state {
    TASK_IDLE,
    TASK_RUNNING,
    TASK_DYING, /* killed, or its main process has ended: waits for the last process */
};

enum {
    TASK_POLL_COUNT = 3,
};

/* Start with {.channel = ...}. */
struct task {
    struct channel *channel;
    enum task_state state;
    uint32_t stream;

    struct buffer strings, code;
    const char *code_name; /* within `strings`, while that file exists */

    pid_t main_pid;
    int failure_fd;
    int input_fd;
    struct buffer input;
    size_t input_written;
    bool input_ended;
    struct relay out, err;

    struct meter meter;
    struct task_end end;
};

/* False for a frame that makes no sense. */
bool task_receive(struct task *task, const struct frame *frame);

/* Fills in what to wait for, and returns for how many milliseconds. */
int task_prepare_poll(const struct task *task, struct pollfd fds[TASK_POLL_COUNT]);

void task_after_poll(struct task *task, const struct pollfd fds[TASK_POLL_COUNT]);

/* Call on SIGCHLD. */
void task_reap(struct task *task);
