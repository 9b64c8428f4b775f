/* A job's `sandbox` field with its profile applied: the options that are fixed when a sandbox is made. */
#pragma once

#include "worker/executor/policy.h"
#include "worker/executor/profiles.h"
#include "worker/runtime/driver/spec.h"

struct sandbox_options {
    json_t *fields; /* all of them, in a canonical form, with defaults for what the job leaves out */
    const struct profile *profile; /* may be NULL */
    const char *image;
    const char *workdir;
    json_t *env; /* names to strings */
    bool has_writable_root;
    struct mount_spec *mounts; /* the job's volumes, and then the folders that every sandbox gets */
    size_t mount_count;
};

#define AUTO_SANDBOX_OPTIONS CLEANUP(sandbox_options_release)

/* The profile fills in what `wanted` leaves out, and either may be NULL. `image` is the default. */
struct sandbox_options sandbox_options_of(const json_t *wanted, const struct profile *profile,
                                          const struct policy *policy, const char *image);
void sandbox_options_release(struct sandbox_options *options);

/* False, with `session_conflict`, if the job names anything that differs. */
bool sandbox_options_agree(const struct sandbox_options *options, const struct job *job,
                           const struct policy *policy, struct problem *problem);

/* Where a path of the sandbox is on the host, or NULL if it is on no volume. */
char *sandbox_options_host_path(const struct sandbox_options *options, const char *path);

/* Copies the members that are not null. `from` may be NULL. */
void merge_members(json_t *into, const json_t *from);

/* False, with `not_allowed`, if the job changes anything that the profile locks. `profile` may be NULL. */
bool profile_permits(const struct profile *profile, const struct job *job, const struct policy *policy,
                     const char *image, struct problem *problem);
