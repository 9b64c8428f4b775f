/* What a sandbox's first process does between its clone and the agent's exec. */
#pragma once

#include "worker/runtime/native/rootfs/rootfs.h"

struct sandbox_setup {
    struct rootfs_plan plan;
    bool rootless;
    int mapped_fd; /* gives a byte once the user namespace has its ids */
    int channel_fd;
    int fds[AGENT_FD_END]; /* for the agent, by the number that it expects; -1 for none */
};

/* A failure goes to the worker as the first frame. */
_Noreturn void sandbox_setup_main(struct sandbox_setup *setup);
