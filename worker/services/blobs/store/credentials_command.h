/* Runs the operator's command that prints S3 credentials. */
#pragma once

#include "common/base/buffer.h"

#include <stdatomic.h>

enum {
    MAX_CREDENTIALS_BYTES = 65536,
};

/*
 * Runs `command` in /bin/sh with the worker's environment, and appends its output. It blocks until the shell
 * exits, `timeout_ms` has passed or `stop` is set. Its stderr is dropped and no error quotes the command,
 * since either may hold a secret.
 */
int credentials_command_run(const char *command, int timeout_ms, const atomic_bool *stop,
                            struct buffer *output, struct error *error);
