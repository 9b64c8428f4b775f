/* An allocation is a sandbox with its options, its GPUs and its limits. A session or a task owns it. */
#pragma once

#include "common/base/digest.h"
#include "worker/executor/cpu_account.h"
#include "worker/executor/sandbox_options.h"
#include "worker/executor/state.h"
#include "worker/sandbox/sandbox.h"
#include "worker/services/network/rules.h"

struct allocation {
    struct executor *executor;
    char tenant[SHA256_TEXT_SIZE]; /* a digest, since a tenant's name may hold any character */
    struct cpu_account *account;
    struct sandbox_options options;
    struct grant grant; /* what the sandbox's `network` lets it reach */
    uint64_t gpus;
    bool holds_gpus;
    struct limits limits;
    struct sandbox *sandbox; /* NULL until allocation_open() */
};

/* Plans what the job asks for. NULL, with the problem, if that is not allowed. `language` may be NULL. */
struct allocation *allocation_plan(struct executor *executor, const struct job *job,
                                   const struct language *language, struct problem *problem);

/* The limits of a job that names none, unless its session has others. */
const struct limits *allocation_default_limits(const struct allocation *allocation);

/* False, with the problem that its jobs would have, unless the worker has all that the profile asks for. */
bool allocation_supports_profile(const struct executor *executor, const struct profile *profile,
                                 uint64_t *gpus, struct problem *problem);

/* Reads the profiles. Fails if the worker cannot support the default one, since no plain job could run. */
int allocation_open_profiles(struct executor *executor, struct error *error);

/* False while another allocation holds one of the GPUs. */
bool allocation_lease_gpus(struct allocation *allocation);

struct allocation_use {
    const struct language *language; /* may be NULL */
    bool is_stateless;
    sandbox_lost_fn *lost;
    void *context;
};

/* Starts the sandbox. The GPUs must have been leased. */
void allocation_open(struct allocation *allocation, const struct allocation_use *use);

/* Accepts NULL. */
void allocation_destroy(struct allocation *allocation);
