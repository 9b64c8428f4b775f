/* The commands. A new one is a bit, a row of the table and its function. */
#pragma once

#include "client/cli/invocation.h"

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

/* Says what went wrong, if anything did, and returns the exit code. */
typedef int command_function(struct invocation *invocation);

struct command {
    const char *name;
    enum command_bit bit;
    command_function *carry_out;
    size_t least_operands, most_operands;
    const char *synopsis;
    const char *summary;
    const char *details; /* for its --help, examples included */
};

/* Ends with a row without a name. */
extern const struct command commands[];

command_function command_run, command_exec, command_shell, command_submit, command_cancel, command_cp,
    command_status, command_bench, command_results, command_completion;
command_function command_session_create, command_session_list, command_session_show, command_session_renew,
    command_session_destroy, command_session_kill;
