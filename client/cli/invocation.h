/* What the command line asks for. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/config/settings.h"
#include "common/json/text.h"
#include "sandq/sandq.h"

enum stdin_mode {
    STDIN_IF_PIPED,
    STDIN_ALWAYS,
    STDIN_NEVER,
};

/* Text points into argv, or into `made_words`. */
struct invocation {
    const struct command *command; /* NULL only with `help`, `version` or `print_config` */
    const char **operands;
    size_t operand_count;
    struct string_list made_words;

    struct settings settings;
    json_t *setting_flags;    /* pairs of name and value, to be handed on to libsandq */
    json_t *worker_flags;     /* likewise, with --local */
    const char *needs_local;  /* a flag that makes no sense without it */
    json_t *job;              /* the fields that flags have set */
    const char *meta;         /* kept as text, since parsing would change large numbers */
    struct string_list files; /* where the job's `files` are here, in their order */

    const char *output_dir;
    const char *since;
    enum stdin_mode stdin_mode;
    enum sandq_queue queue;
    bool help, version, print_config, local, json, quiet, ordered, tty, watch;
    bool no_wait, resume, follow;
    bool label_is_made_up; /* so it is only for jobs without one */
};

void invocation_release(struct invocation *invocation);

void invocation_note_setting(json_t *flags, const char *name, const char *value);

/* Start from a zeroed struct, and release it also after a failure. */
int invocation_parse(struct invocation *invocation, int argc, char *const *argv, struct error *error);
