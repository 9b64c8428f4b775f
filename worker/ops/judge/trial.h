/* The state of a job that has cases, for the files of this folder. It is a part of the task. */
#pragma once

#include "worker/ops/judge/arena.h"
#include "worker/ops/judge/comparer.h"

enum {
    TRIAL_WINDOW_BYTES = 65536,
};

struct trial {
    struct task *task;
    struct arena arena;
    struct task *checker; /* a helper, or NULL */
    bool awaits_checker, is_over;

    /* The case in hand. Its input is the task's. */
    size_t index;
    struct content expected;
    bool has_expected;
    struct comparer comparer;
    char window[TRIAL_WINDOW_BYTES]; /* into `expected`, if that is a file */
    struct content output;           /* kept only for a checker */
    bool has_too_much_output;
    bool checks_expected; /* the checker has crashed on the output, and now gets `expected` in its place */
};

extern const struct part_kind trial_kind;

static inline struct trial *trial_of(const struct task *task)
{
    return parts_find(&task->parts, &trial_kind);
}

static inline struct result *trial_case(const struct trial *trial)
{
    return &trial->task->result.cases[trial->index];
}
