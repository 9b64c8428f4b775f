/* What a cold start (spawn.h) and a warm start (warm_start.h) are given, and what they give back. */
#pragma once

#include "worker/guest/confine/child.h"

#include <sys/types.h>

struct spawn_request {
    const struct subprocess_start *start;
    int tree;
    const char *cwd;
    char **arguments;   /* NULL-terminated */
    char **environment; /* likewise */
};

/* The descriptors are the agent's ends, or -1. They never block, and the caller closes them. */
struct spawned {
    pid_t pid;
    int64_t inherited_bytes; /* of a template's memory */
    int64_t waited_us;       /* for a template, which is not the subprocess's time */
    int fds[CHILD_FD_COUNT]; /* by the child's numbers. FAILURE_FD may hold a struct spawn_failure */
    int ring_fd;             /* see output_ring.h */
    int terminal_fd;         /* the child's end, which keeps the terminal up if the child closes it */
};
