/* A job's `sandbox` field: what is fixed when a sandbox is created. */
#pragma once

#include "common/protocol/job.h"

struct environment {
    char *workdir; /* absolute and normalised */
    json_t *env;   /* names to strings */
};

/* With defaults for what the job leaves out. */
struct environment environment_of(const struct job *job);
void environment_release(struct environment *environment);

/* False, with `session_conflict`, if the job names anything that differs. */
bool environment_agrees(const struct environment *environment, const struct job *job,
                        struct problem *problem);

json_t *environment_to_json(const struct environment *environment, const char *image);

/* Copies the variables that are not null. `from` may be NULL. */
void variables_merge(json_t *into, const json_t *from);
