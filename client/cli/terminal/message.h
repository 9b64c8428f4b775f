/* Messages and exit codes. Text from a job or the cluster is escaped, so it cannot control the terminal. */
#pragma once

#include "common/base/buffer.h"

/* sandq's own exit codes follow those of timeout(1) and the shell. */
enum {
    EXIT_USAGE = 2,
    EXIT_NOT_COMPILED = 122,
    EXIT_NOT_RUN = 123, /* cancelled or expired */
    EXIT_TIMEOUT = 124,
    EXIT_TROUBLE = 125, /* sandq or its surroundings failed */
    EXIT_REJECTED = 126,
    EXIT_SIGNAL_BASE = 128,
};

/* Prints one line on stderr, after "sandq: ". */
void say(const char *format, ...) PRINTF_LIKE(1, 2);

/* These print a message as say() does, and yield `exit_code`. */
#define fail(exit_code, ...) (say(__VA_ARGS__), (exit_code))
int fail_with(int exit_code, const struct error *error);

/* Whether `fd` is a terminal that takes escape sequences. */
bool terminal_is_capable(int fd);

/* Appends `text` with its control characters as visible escapes. Returns its width in columns. */
size_t terminal_append_safe(struct buffer *buffer, struct slice text);

/* As terminal_append_safe(), and in colour if `fd` is a terminal and NO_COLOR is not set. */
size_t terminal_append_status(struct buffer *buffer, const char *status, int fd);
