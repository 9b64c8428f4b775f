/* A job's `sandbox` field: what is fixed when a sandbox is created. */
#pragma once

#include "common/protocol/job.h"
#include "worker/executor/policy.h"

struct environment {
    json_t *fields; /* every one, in a canonical form, with defaults for what the job leaves out */
    const char *workdir;
    json_t *env; /* names to strings */
};

/* `image` is for a job that names none. */
struct environment environment_of(const struct job *job, const struct policy *policy, const char *image);
void environment_release(struct environment *environment);

/* False, with `session_conflict`, if the job names anything that differs. */
bool environment_agrees(const struct environment *environment, const struct job *job,
                        const struct policy *policy, struct problem *problem);

/* The host's folder that is the working directory, or NULL if no volume holds that. */
char *environment_host_workdir(const struct environment *environment, const struct policy *policy);

/* Copies the variables that are not null. `from` may be NULL. */
void variables_merge(json_t *into, const json_t *from);
