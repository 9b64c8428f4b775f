/* The state of a job that has cases, which the files of this folder share. It is a part of the task. */
#pragma once

#include "worker/ops/judge/comparer.h"
#include "worker/ops/steps/content.h"

enum {
    EXPECTED_WINDOW_BYTES = 65536,
};

struct judging {
    struct task *task;
    struct task *checker; /* a child task, or NULL */
    bool awaits_checker, is_over;

    /* The current case. Its input is the task's `job_input`. */
    size_t index;
    struct content expected;
    bool has_expected;
    struct comparer comparer;
    char window[EXPECTED_WINDOW_BYTES]; /* the last block that was read of `expected`, if that is a file */
    struct content output;              /* kept only for a checker */
    bool has_too_much_output;
    bool checks_expected; /* the checker has crashed on the output, and now gets `expected` in its place */
};

struct judging *judging_of(struct task *task);

static inline struct result *judging_case(const struct judging *judging)
{
    return &judging->task->result.cases[judging->index];
}
