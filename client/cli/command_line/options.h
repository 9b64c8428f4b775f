/* The flags that are not settings. One table serves parsing, help and completion. */
#pragma once

#include "client/cli/command_line/invocation.h"

struct cli_option;

typedef int option_function(struct cli_invocation *invocation, const struct cli_option *option,
                            const char *value, struct error *error);

struct cli_option {
    unsigned commands;
    char letter; /* or 0 */
    const char *name;
    const char *placeholder; /* NULL if it takes no value */
    option_function *apply;
    const char *field; /* the dotted path of the job's field that the flag sets */
    const char *help;
    size_t offset; /* of the invocation's member that the flag sets instead */
};

/* The table ends with a row that has no name. */
extern const struct cli_option options[];

/* If `command` is NULL, only the flags that every command takes apply. */
bool option_applies(const struct cli_option *option, const struct cli_command *command);

/* Sets `value` to the text joined to the flag (--name=VALUE, -xVALUE), or to NULL. */
int option_find(const char *word, const struct cli_command *command, const struct cli_option **option,
                const char **value, struct error *error);
