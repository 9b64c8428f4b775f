/* The exit codes that are sandq's own. They follow those of timeout(1) and the shell. */
#pragma once

enum {
    EXIT_USAGE = 2,
    EXIT_NOT_COMPILED = 122,
    EXIT_NOT_RUN = 123, /* cancelled or expired */
    EXIT_TIMEOUT = 124,
    EXIT_TROUBLE = 125, /* sandq or its surroundings failed */
    EXIT_REJECTED = 126,
    EXIT_SIGNAL_BASE = 128,
};
