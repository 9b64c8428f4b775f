/*
 * Explains a long wait. A cluster without a worker or a dispatcher looks the same as a slow job, so when no
 * result has come for a while, this module asks for the cluster's status.
 */
#pragma once

#include "client/cli/command_line/invocation.h"

#define NO_DISPATCHER "no dispatcher answered (it may be down or unable to reach Redis)"

enum {
    STALL_CHECK_MS = 250, /* how often to call stall_check() */
};

struct stall {
    bool enabled;
    double ask_at_ms;
    double asked_at_ms; /* 0 unless a question is open */
    const char *cause;  /* the cause that was last found, or NULL */
    const char *told;
};

struct stall stall_start(const struct cli_invocation *invocation);

/* Call this when a wait begins after a time without jobs, and when an event shows that a job is running. */
void stall_restart(struct stall *stall);

/* Call this with every result. Returns true for the answer to the module's own question. */
bool stall_observe(struct stall *stall, const sandq_result *result);

/* Call this while jobs are waiting. Returns a hint that the user has not just had, or NULL. */
const char *stall_check(struct stall *stall, sandq_client *client);
