/*
 * Explains a long wait. Jobs wait for as long as the cluster has no worker or no dispatcher, which from
 * outside looks the same as a slow job. So when no result has come for a while, this asks the cluster how it
 * is.
 */
#pragma once

#include "client/cli/invocation.h"

#define NO_DISPATCHER "no dispatcher answered (it may be down or unable to reach Redis)"

enum {
    STALL_CHECK_MS = 250, /* how often to call stall_check() */
};

struct stall {
    bool enabled;
    double ask_at_ms;
    double asked_at_ms; /* 0 unless a question is open */
    const char *cause;  /* as last found, or NULL */
    const char *told;
};

struct stall stall_start(const struct invocation *invocation);

/* When a wait begins after a time without jobs. */
void stall_restart(struct stall *stall);

/* Show it every result. True for the answer to its own question, which is no job's result. */
bool stall_observe(struct stall *stall, const sandq_result *result);

/* While jobs are waiting. Returns a hint for the user, each once, or NULL. */
const char *stall_check(struct stall *stall, sandq_client *client);
