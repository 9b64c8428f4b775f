/*
 * The words by which Redis matches jobs to workers: a job needs some, and a worker offers some. Each is
 * KIND:NAME.
 *
 * A label or a GPU is worth waiting for. Anything else that no worker knows of is not:
 * any worker takes the job, to refuse it with the reason.
 */
#pragma once

#include "common/protocol/job.h"

/* As a worker's NAME, it offers everything of that kind. */
#define OFFER_ANY "*"

#define SERVICE_BLOBS "blobs"
#define SERVICE_ENDPOINTS "endpoints"
#define SERVICE_FETCH "fetch"

enum need_kind {
    NEED_LANGUAGE,       /* by any one of its names, in any case */
    NEED_KNOWN_LANGUAGE, /* the worker has its entry, whether or not its own image can run it */
    NEED_IMAGE,
    NEED_VOLUME,
    NEED_NETWORK,
    NEED_LABEL,
    NEED_GPU,
    NEED_SERVICE,
    NEED_PROFILE,       /* the worker has it, and all that it asks for */
    NEED_KNOWN_PROFILE, /* it has it, but perhaps not its labels or GPUs */

    /* Only offered: what a profile decides for its jobs. */
    NEED_PROFILE_HAS_IMAGE,
    NEED_PROFILE_HAS_GPUS,
};

/* Appends the word, after a blank unless it is the first. */
void needs_add(struct buffer *words, enum need_kind kind, const char *name);

/* Appends the needs of a valid job's fresh sandbox. */
void needs_of_job(const struct job *job, struct buffer *words);
