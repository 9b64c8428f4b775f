/* A sandbox with what it was given: its environment, its GPUs and its present limits. A session or a task
 * owns it. */
#pragma once

#include "common/base/digest.h"
#include "worker/executor/environment.h"
#include "worker/executor/state.h"
#include "worker/sandbox/sandbox.h"
#include "worker/services/network/rules.h"

struct allocation {
    struct executor *executor;
    char tenant[SHA256_TEXT_SIZE]; /* the digest of its name, which may hold any character */
    struct environment environment;
    struct grant grant; /* what its `network` lets it reach */
    uint64_t gpus;
    bool holds_gpus;
    struct limits limits;
    json_t *installed;       /* what its last install put there, or NULL */
    struct sandbox *sandbox; /* NULL until it is opened */
};

/* What the job asks for. NULL, with the problem, if the operator does not allow that. `language` may be NULL.
 */
struct allocation *allocation_plan(struct executor *executor, const struct job *job,
                                   const struct language *language, struct problem *problem);

/* Those of a job that names none, until a session.create does. */
const struct limits *allocation_usual_limits(const struct allocation *allocation);

/* False, with the problem that its jobs would have, unless the worker has all that the profile asks for. */
bool allocation_can_follow(const struct executor *executor, const struct profile *profile, uint64_t *gpus,
                           struct problem *problem);

/* Reads the profiles. It fails where the default one cannot be followed, since no plain job could run. */
int allocation_open_profiles(struct executor *executor, struct error *error);

/* False while another has one of its GPUs. */
bool allocation_lease_gpus(struct allocation *allocation);

struct allocation_use {
    const struct language *language; /* may be NULL */
    bool is_stateless;
    sandbox_lost_fn *lost;
    void *context;
};

/* Starts the sandbox. Its GPUs are leased. */
void allocation_open(struct allocation *allocation, const struct allocation_use *use);

/* Accepts NULL. */
void allocation_destroy(struct allocation *allocation);
