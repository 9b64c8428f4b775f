/* What a profile keeps a job from changing. Pure. */
#pragma once

#include "worker/executor/environment.h"

/*
 * False, with `not_allowed`, if the job names another value for anything that is locked. `profile` may be
 * NULL. `image` is the sandbox's where neither names one.
 */
bool profile_permits(const struct profile *profile, const struct job *job, const struct policy *policy,
                     const char *image, struct problem *problem);
