/* Connects the standard streams and the terminal to a process in a session. */
#pragma once

#include "client/cli/request/request.h"

enum {
    ATTACHED_MS = 20000, /* the worker ends the process once it has had no reader for this long */
};

/*
 * Runs until the process that the invocation's job names has ended and its output is written, and returns the
 * exit code. After a failure or an interrupt, it kills the process.
 */
int attachment_run(struct cli_request *request);
