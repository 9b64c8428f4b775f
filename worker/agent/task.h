/* One task, from its START to its ENDED (see messages.h). */
#pragma once

#include "worker/agent/inlet.h"
#include "worker/agent/meter.h"
#include "worker/agent/relay.h"

#include <poll.h>

enum task_state {
    TASK_STARTING, /* in the background, until its program runs */
    TASK_RUNNING,
    TASK_DYING, /* killed, or its main process has ended: waits for the last process */
};

enum {
    TASK_POLL_COUNT = 6,
};

struct task {
    struct channel *channel;
    uint32_t stream;
    uint32_t flags;
    int tree;
    enum task_state state;
    char *code_name; /* while that file exists */

    pid_t main_pid;
    bool main_ended;
    int failure_fd, terminal_fd;
    int input_reader_fd; /* with a control socket: keeps the input's pipe between watches */
    struct inlet input, control_in;
    struct relay out, err, control_out;
    const struct pollfd *polled; /* NULL unless it took part in the last poll */

    bool metered; /* always in the foreground, and in the background during a watch */
    struct meter meter;
    struct pids veterans; /* its processes when the last watch began */
    int64_t oom_kills_at_start;
    bool sent_sigkill;
    struct task_end end;
};

struct task_order {
    struct task_start start;
    uint32_t stream;
    int tree;
    char **strings; /* the folder, the code's name, the arguments, NULL, the variables, NULL */
    struct slice code;
};

/* Returns 0 or a negative errno. */
int task_launch(struct channel *channel, const struct task_order *order, struct task **task);

/* Fills in what to wait for, and brings `*due_us` forward to when it needs a look anyway. */
void task_prepare_poll(struct task *task, struct pollfd fds[TASK_POLL_COUNT], int64_t *due_us);
void task_after_poll(struct task *task);

/* The first verdict holds. */
void task_kill(struct task *task, enum task_verdict verdict);

void task_add_reaped(struct task *task, pid_t pid, int status, const struct rusage *usage);

/* Every process has been reaped: reports its end, and frees it. */
void task_finish(struct task *task);
