/*
 * The words by which Redis matches jobs to workers: a job needs some, and a worker offers some. Each is
 * KIND:NAME.
 *
 * A label or a GPU is worth waiting for. A language, an image, a volume or a network that no worker knows of
 * is not: any worker takes the job, to refuse it with the reason.
 */
#pragma once

#include "common/protocol/job.h"

/* As a worker's NAME, it offers everything of that kind. */
#define OFFER_ANY "*"

enum need_kind {
    NEED_LANGUAGE,       /* by any one of its names, in any case */
    NEED_KNOWN_LANGUAGE, /* the worker has its entry, whether or not its own image can run it */
    NEED_IMAGE,
    NEED_VOLUME,
    NEED_NETWORK,
    NEED_LABEL,
    NEED_GPU,
};

/* Appends the word, after a blank unless it is the first. */
void needs_add(struct buffer *words, enum need_kind kind, const char *name);

/* Appends the needs of a valid job's fresh sandbox. */
void needs_of_job(const struct job *job, struct buffer *words);
