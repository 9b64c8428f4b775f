/* A job's `sandbox` field: what is fixed when a sandbox is created. */
#pragma once

#include "worker/executor/policy.h"
#include "worker/executor/profiles.h"

struct environment {
    json_t *fields; /* every one, in a canonical form, with defaults for what the job leaves out */
    const struct profile *profile; /* may be NULL */
    const char *image;
    const char *workdir;
    json_t *env; /* names to strings */
};

#define AUTO_ENVIRONMENT CLEANUP(environment_release)

/* What `wanted` leaves out is the profile's; either may be NULL. `image` is for where neither names one. */
struct environment environment_of(const json_t *wanted, const struct profile *profile,
                                  const struct policy *policy, const char *image);
void environment_release(struct environment *environment);

/* False, with `session_conflict`, if the job names anything that differs. */
bool environment_agrees(const struct environment *environment, const struct job *job,
                        const struct policy *policy, struct problem *problem);

/* The host's folder that is the working directory, or NULL if no volume holds that. */
char *environment_host_workdir(const struct environment *environment, const struct policy *policy);

/* Copies the variables that are not null. `from` may be NULL. */
void variables_merge(json_t *into, const json_t *from);
