/* The operator's profiles, from the file of --profiles. */
#pragma once

#include "common/protocol/job.h"

#define DEFAULT_PROFILE "default"

struct profile {
    const char *name;
    const json_t *sandbox; /* may be NULL */
    struct limits limits;  /* all set, to the worker's default where the profile names none */
    const json_t *locked;  /* fields, "limits" or "sandbox"; may be NULL */
};

struct profiles {
    json_t *entries;
    size_t count;
    struct profile items[];
};

/* If `path` is NULL, there are no profiles. */
int profiles_open(const char *path, const struct limits *ceilings, struct profiles **profiles,
                  struct error *error);
int profiles_parse(struct slice text, const struct limits *ceilings, struct profiles **profiles,
                   struct error *error);

/* Accepts NULL. */
void profiles_close(struct profiles *profiles);
DEFINE_CLEANUP(struct profiles *, profiles_close)

/* Gives the job's profile, else the default, else NULL. False, with `not_allowed`, for an unknown name. */
bool profiles_choose(const struct profiles *profiles, const struct job *job, const struct profile **profile,
                     struct problem *problem);
