/*
 * A worker cgroup is a worker's folder in one hierarchy, sandq-TOKEN, which holds its sandboxes' cgroups.
 *
 *   sandq-TOKEN/agents                     v2 only: the agents, and the worker if it has moved in
 *   sandq-TOKEN/sandboxes                  has the bound on memory. On v1, sandq-TOKEN takes its place
 *   sandq-TOKEN/sandboxes/templates        of the warm start
 *   sandq-TOKEN/sandboxes/tenant-DIGEST/N  a sandbox
 *
 * The worker keeps a flock() on it. An unlocked one was thus left by a dead worker, and the next worker that
 * starts beside it removes it.
 */
#pragma once

#include "common/base/digest.h"
#include "common/linux/proc_file.h"

/* On v2, a cgroup that gives controllers to its children can hold no process, so agents have a leaf. */
#define CGROUP_AGENTS "agents"
#define CGROUP_SANDBOXES "sandboxes"
#define CGROUP_TEMPLATES "templates"

enum {
    CGROUP_NAME_SIZE = 64,
    CGROUP_PATH_SIZE = sizeof CGROUP_SANDBOXES + CGROUP_NAME_SIZE,
};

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

/* The path from `group->fd` to a cgroup that is among the sandboxes. The name "." stands for all of them. */
const char *worker_cgroup_path(const struct worker_cgroup *group, const char *name,
                               char path[CGROUP_PATH_SIZE]);

/* Returns a descriptor of that cgroup's folder. */
int worker_cgroup_open(const struct worker_cgroup *group, const char *name, struct error *error);

/* Returns `text`, which is empty if the file cannot be read. */
const char *cgroup_file_read(int folder, const char *file, char text[PROC_FILE_SIZE]);

/* Removes the cgroup and all beneath it, and kills the processes there. */
void worker_cgroup_remove(const struct worker_cgroup *group);

/* Removes every child but CGROUP_AGENTS. */
void worker_cgroup_empty(const struct worker_cgroup *group);

void worker_cgroup_release(struct worker_cgroup *group);
