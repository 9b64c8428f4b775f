/*
 * The keeper: a child of the native runtime's helper. It starts the template when an agent first asks for
 * one, and again after it has ended. Without it, or while there is no template, jobs start cold.
 */
#pragma once

#include "common/config/settings.h"
#include "worker/runtime/native/blueprint.h"
#include "worker/runtime/native/identity.h"

struct keeper {
    pid_t pid;   /* 0 if there is none */
    int door_fd; /* the agents' side, or -1 */
};

/*
 * The helper is on its stage, and has the modules to preload as one item. `cgroup_fd` is the agents' cgroup
 * on v2, else -1. A failure is only logged.
 */
void keeper_start(struct keeper *keeper, const struct settings *settings, const struct stage *stage,
                  const struct identity *identity, int cgroup_fd);

/* What such a sandbox gets as AGENT_FD_WARM: the door if it has the template's Python, else -1. */
int keeper_door_for(const struct keeper *keeper, const struct blueprint *blueprint);

/* Kills it and the template, which the caller then reaps as its children. */
void keeper_stop(struct keeper *keeper);
