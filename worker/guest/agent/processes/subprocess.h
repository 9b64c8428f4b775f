/* One subprocess, from its START to its ENDED (see messages.h). */
#pragma once

#include "worker/guest/agent/processes/input_pipe.h"
#include "worker/guest/agent/processes/output_pipe.h"
#include "worker/guest/agent/usage/memory_guard.h"
#include "worker/guest/agent/usage/meter.h"

#include <poll.h>

enum subprocess_state {
    SUBPROCESS_STARTING, /* in the background, until its program runs */
    SUBPROCESS_RUNNING,
    SUBPROCESS_DYING, /* killed, or its main process has ended: waits for the last process */
};

enum {
    SUBPROCESS_POLL_COUNT = 6,
};

struct subprocess {
    struct channel *channel;
    uint32_t stream;
    uint32_t flags;
    int tree;
    enum subprocess_state state;
    char *code_name; /* while that file exists */

    pid_t main_pid;
    bool main_ended;
    int failure_fd, terminal_fd;
    int input_reader_fd; /* with a control socket: keeps the input's pipe between watches */
    struct input_pipe input, control_in;
    struct output_pipe out, err, control_out;
    const struct pollfd *polled; /* NULL unless it took part in the last poll */

    bool metered; /* always in the foreground, and in the background during a watch */
    struct meter meter;
    struct pids pids_before_watch; /* its processes when the last watch began */
    int64_t oom_kills_at_start;
    bool sent_sigkill;
    struct subprocess_end end;
};

struct subprocess_request {
    struct subprocess_start start;
    uint32_t stream;
    int tree;
    char **strings; /* the folder, the code's name, the arguments, NULL, the variables, NULL */
    struct slice code;
};

/* Returns 0 or a negative errno. */
int subprocess_launch(struct channel *channel, const struct subprocess_request *request,
                      struct subprocess **subprocess);

/* Fills in what to poll, and lowers `*due_us` to when the subprocess next needs attention. */
void subprocess_prepare_poll(struct subprocess *subprocess, struct pollfd fds[SUBPROCESS_POLL_COUNT],
                             int64_t *due_us);
void subprocess_after_poll(struct subprocess *subprocess);

/* False for an invalid frame. `subprocess` is NULL if it has ended, since a frame may cross its ENDED. */
bool subprocess_receive(struct subprocess *subprocess, const struct frame *frame, struct memory_guard *guard);

/* Only the first call sets the reason. */
void subprocess_kill(struct subprocess *subprocess, enum end_reason end_reason);

void subprocess_add_reaped(struct subprocess *subprocess, pid_t pid, int status, const struct rusage *usage);

/* Call it once every process has been reaped. It sends ENDED, and frees the subprocess. */
void subprocess_finish(struct subprocess *subprocess);
