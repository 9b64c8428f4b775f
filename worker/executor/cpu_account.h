/* The CPU time of an allocation's sandboxes is charged to its tenant, and to its session if it has one. */
#pragma once

#include "worker/executor/state.h"
#include "worker/sandbox/sandbox.h"

struct cpu_account {
    struct executor *executor;
    struct slice tenant;         /* owned */
    struct usage *session_usage; /* or NULL */
};

struct cpu_account *cpu_account_new(struct executor *executor, struct slice tenant);

/* Comes after the sandboxes have been destroyed, since they are charged for one last time. */
void cpu_account_destroy(struct cpu_account *account);

/* The context is the account. */
sandbox_cpu_fn cpu_account_charge;
