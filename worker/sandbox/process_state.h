/* Between process.c, which speaks to the agent, and process_frames.c, which listens. */
#pragma once

#include "common/loop/loop.h"
#include "worker/sandbox/process.h"
#include "worker/sandbox/request.h"

enum watch_state {
    WATCH_NONE,
    WATCH_OPEN,
    WATCH_ALARMED,
    WATCH_CLOSING,
};

struct process {
    struct sandbox *sandbox; /* NULL once it has ended, or the sandbox has */
    LIST_ENTRY(process) link;
    uint32_t stream;
    const struct process_hooks *hooks;
    void *context;
    struct trigger *watchdog; /* for an answer that the agent owes */

    bool started, released;
    bool has_terminal, line_is_open;
    enum watch_state watch;
    struct input input, control;
};

/* Takes it out of its sandbox, and frees it if it has been released. */
void process_detach(struct process *process);
