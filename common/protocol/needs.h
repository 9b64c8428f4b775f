/* The words by which Redis matches jobs to workers: a job needs some, and a worker offers some. */
#pragma once

#include "common/protocol/job.h"
#include "common/protocol/session_key.h"

enum {
    NEED_SIZE = 32 + ESCAPED_LABEL_SIZE,
};

/* Before a need, it says that the worker knows what that is, whether it has it or not. */
#define OFFER_KNOWS "knows:"

/* For any one of a language's names, in any case. */
void need_of_language(const char *name, char need[NEED_SIZE]);

/* Appends the needs of a valid job's fresh sandbox, with a blank between them. */
void needs_of_job(const struct job *job, struct buffer *needs);
