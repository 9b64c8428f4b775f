/* What the two daemons do alike when they start: read the command line and set the process up. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/config/settings.h"

enum {
    EXIT_USAGE = 2,
    DAEMON_GO_ON = -1,
};

struct daemon {
    const char *name;
    enum program program;
    const char *usage;
    const char *const *modes; /* the flags that are not settings; NULL-terminated */
};

/*
 * Completes `settings`, and gives the other words in `words`. Returns DAEMON_GO_ON, or the exit code after it
 * has printed the help, the version, the settings or an error.
 */
int daemon_start(const struct daemon *daemon, int argc, char **argv, struct settings *settings,
                 struct string_list *words);

/* Prints the error and a pointer to --help, and returns EXIT_USAGE. */
int daemon_refuse(const struct daemon *daemon, const struct error *error);
