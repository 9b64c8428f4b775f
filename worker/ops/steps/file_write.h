/* Writes one of a job's files, wherever its content comes from. */
#pragma once

#include "worker/ops/steps/file_work.h"

struct file_write {
    const json_t *file; /* with its content and its mode */
    const char *at;     /* where that is in the job: "files.2", or "" for the job itself */
    const char *member; /* the one that a refusal blames */

    const char *const *before; /* the arguments before the mode and the size, of which the path is the last */
    const char *after;         /* NULL, or the one after them */
    bool is_for_bundle;
};

/* It returns STEP_DONE, and does not call back, only where it has failed. */
enum step_result file_write(struct task *task, const struct file_write *write, file_written_fn *written);
