/*
 * A worker's own folder in one cgroup hierarchy, sandq-TOKEN, which holds its sandboxes' cgroups.
 *
 * The worker keeps a flock() on it. So one that nobody has locked was left by a dead worker, whichever that
 * was, and the next to make its home beside it removes it.
 */
#pragma once

#include "common/base/digest.h"

#include <stdbool.h>

/* On v2 a cgroup with controllers for its children holds no process, so agents have a leaf. */
#define CGROUP_AGENTS "agents"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_CPUACCT, /* on v2, part of every cgroup */
    CONTROLLER_COUNT,
};

#define CONTROLLER_BIT(controller) (1u << (controller))

extern const char *const controller_names[CONTROLLER_COUNT];

struct worker_cgroup {
    int parent_fd, fd;
    char *parent_path;
    char name[sizeof "sandq-" + TOKEN_TEXT_SIZE];
    unsigned controllers;
    bool unified;
    bool moved_in; /* v2: the worker left the parent for CGROUP_AGENTS */
};

int worker_cgroup_make(const char *parent_path, struct worker_cgroup *group, struct error *error);

/* Removes it with all beneath it, and ends the processes in there. */
void worker_cgroup_remove(const struct worker_cgroup *group);

/* Removes all beneath it but CGROUP_AGENTS. */
void worker_cgroup_empty(const struct worker_cgroup *group);

void worker_cgroup_release(struct worker_cgroup *group);
