/* The commands' flags, other than the settings. One table gives both their parsing and their help. */
#pragma once

#include "client/cli/invocation.h"

struct option;

typedef int option_function(struct invocation *invocation, const struct option *option, const char *value,
                            struct error *error);

struct option {
    unsigned commands;
    char letter; /* or 0 */
    const char *name;
    const char *placeholder; /* NULL if it takes no value */
    option_function *apply;
    const char *field; /* the job's field that it sets, as a dotted path */
    const char *help;
    size_t offset; /* or the invocation's member that it sets */
};

/* Ends with a row without a name. */
extern const struct option options[];

/* With no command yet, only what every command has applies. */
bool option_applies(const struct option *option, const struct command *command);

/* `value` is what was joined to the flag (--name=VALUE, -xVALUE), or NULL. */
int option_find(const char *word, const struct command *command, const struct option **option,
                const char **value, struct error *error);
