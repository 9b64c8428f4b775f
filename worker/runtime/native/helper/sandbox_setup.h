/* A sandbox's first process, from its clone to the agent's exec. */
#pragma once

#include "worker/guest/channel/launch.h"
#include "worker/guest/channel/messages.h"
#include "worker/runtime/native/rootfs/rootfs.h"

struct interior {
    struct blueprint blueprint;
    bool rootless;
    int mapped_fd; /* gives a byte once the user namespace has its ids */
    int channel_fd;
    int fds[AGENT_FD_END]; /* for the agent, by the number that it expects; -1 for none */
};

/* A failure goes to the worker as the first frame. */
_Noreturn void interior_main(struct interior *interior);

/* Answers in the agent's place. */
void interior_report(int channel_fd, enum frame_type type, const struct error *error);
