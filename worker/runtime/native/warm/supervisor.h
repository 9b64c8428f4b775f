/*
 * The template supervisor: a child of the native runtime's helper, which starts and stops the templates.
 * Forks of one template share its hash seed, address layout and stack canary, so each tenant has its own
 * template socket and template. While there is no supervisor or no template, jobs start cold.
 */
#pragma once

#include "common/base/digest.h"
#include "common/config/settings.h"
#include "worker/runtime/native/cgroups/tree.h"
#include "worker/runtime/native/rootfs/identity.h"
#include "worker/runtime/native/rootfs/plan.h"

enum {
    SUPERVISOR_MAX_TENANTS = 64,
};

struct tenant_socket {
    char tenant[SHA256_TEXT_SIZE]; /* empty until a tenant takes it */
    int fd;                        /* the agents' side */
};

struct template_supervisor {
    pid_t pid; /* 0 if there is none */
    int helper_socket;
    /* The most recently used is first. A sandbox keeps its socket even if that drops off the end. */
    struct tenant_socket sockets[SUPERVISOR_MAX_TENANTS];
    size_t socket_count;
};

/* The helper must have entered `root`, and have the modules to preload as one item. A failure is only logged.
 */
void template_supervisor_start(struct template_supervisor *supervisor, const struct settings *settings,
                               const struct helper_root *root, const struct identity *identity,
                               const struct cgroup_tree *cgroups);

/* The sandbox's AGENT_FD_WARM: its tenant's template socket if it has the host's Python, else -1. */
int template_supervisor_socket_for(struct template_supervisor *supervisor, const struct rootfs_plan *plan);

/* Kills the supervisor and the templates, which the caller then reaps as its children. */
void template_supervisor_stop(struct template_supervisor *supervisor);
