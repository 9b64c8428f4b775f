/* An invocation is one run of sandq: its command, its operands, and what its flags have set. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/config/settings.h"
#include "common/json/text.h"
#include "sandq/sandq.h"

/* Each command has a bit, so that a flag can list the commands that take it. */
enum command_bit {
    COMMAND_RUN = 1 << 0,
    COMMAND_EXEC = 1 << 1,
    COMMAND_SUBMIT = 1 << 2,
    COMMAND_SESSION_CREATE = 1 << 3,
    COMMAND_SESSION_LIST = 1 << 4,
    COMMAND_SESSION_SHOW = 1 << 5,
    COMMAND_SESSION_RENEW = 1 << 6,
    COMMAND_SESSION_DESTROY = 1 << 7,
    COMMAND_SESSION_KILL = 1 << 8,
    COMMAND_STATUS = 1 << 9,
    COMMAND_SHELL = 1 << 10,
    COMMAND_CP = 1 << 11,
    COMMAND_CANCEL = 1 << 12,
    COMMAND_BENCH = 1 << 13,
    COMMAND_RESULTS = 1 << 14,
    COMMAND_COMPLETION = 1 << 15,

    COMMANDS_RUNNING_JOBS = COMMAND_RUN | COMMAND_EXEC | COMMAND_SHELL | COMMAND_SUBMIT | COMMAND_BENCH,
    COMMANDS_ALL = (1 << 16) - 1,
};

struct cli_invocation;

/* Runs a command, prints any failure, and returns the exit code. */
typedef int command_function(struct cli_invocation *invocation);

/* A row of the table in main.c, which ends with a row that has no name. */
struct cli_command {
    const char *name;
    enum command_bit bit;
    command_function *run;
    size_t least_operands, most_operands;
    const char *synopsis, *summary, *details; /* for --help */
};

enum stdin_mode {
    STDIN_IF_PIPED,
    STDIN_ALWAYS,
    STDIN_NEVER,
};

/* The strings point into argv or `split_flags`. */
struct cli_invocation {
    const struct cli_command *commands;
    const struct cli_command *command; /* NULL only with `help`, `version` or `print_config` */
    const char **operands;
    size_t operand_count;
    struct string_list split_flags; /* such as the "-t" of "-it" */

    struct settings settings;
    json_t *setting_flags;    /* [name, value] pairs for libsandq */
    json_t *worker_flags;     /* such pairs for the worker of --local */
    const char *needs_local;  /* a flag that was given and that needs --local */
    json_t *job;              /* the fields that flags have set */
    const char *meta;         /* kept as text, since parsing would change large numbers */
    struct string_list files; /* the local path of each of the job's `files` */

    const char *output_dir;
    const char *since;
    enum stdin_mode stdin_mode;
    enum sandq_queue queue;
    bool help, version, print_config, local, json, quiet, ordered, tty, watch;
    bool no_wait, resume, follow;
    bool label_is_generated; /* a generated batch label never replaces a job's own */
};

void cli_invocation_release(struct cli_invocation *invocation);

/* Appends a pair to `setting_flags` or `worker_flags`. */
void invocation_note_setting(json_t *flags, const char *name, const char *value);
