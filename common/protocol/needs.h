/*
 * The words by which Redis matches jobs to workers. A job needs some words, and a worker offers some. Each is
 * KIND:NAME.
 *
 * A job waits for a worker with its labels and GPUs. If no worker knows one of its other needs, any worker
 * takes the job and rejects it with the reason.
 */
#pragma once

#include "common/protocol/job.h"

/* A worker that offers this NAME offers everything of that kind. */
#define OFFER_ANY "*"

#define SERVICE_BLOBS "blobs"
#define SERVICE_ENDPOINTS "endpoints"
#define SERVICE_FETCH "fetch"

enum need_kind {
    NEED_LANGUAGE,       /* by any one of its names, in any case */
    NEED_KNOWN_LANGUAGE, /* the worker knows the language, even if its own image cannot run it */
    NEED_IMAGE,
    NEED_VOLUME,
    NEED_NETWORK,
    NEED_LABEL,
    NEED_GPU,
    NEED_SERVICE,
    NEED_PROFILE,       /* the worker has the profile, and all that it asks for */
    NEED_KNOWN_PROFILE, /* the worker has the profile, but perhaps not its labels or GPUs */

    /* No job needs these. They tell Redis what a profile decides for its jobs. */
    NEED_PROFILE_HAS_IMAGE,
    NEED_PROFILE_HAS_GPUS,
};

/* Appends the word, after a blank unless it is the first. */
void needs_add(struct buffer *words, enum need_kind kind, const char *name);

/* Appends the needs of a valid job's fresh sandbox. */
void needs_of_job(const struct job *job, struct buffer *words);
