/* Joins the standard streams, and the terminal, to a process in a session. */
#pragma once

#include "client/cli/request.h"

enum {
    ATTACHED_MS = 20000, /* the worker ends the process once it has had no reader for this long */
};

/*
 * Until the process that the invocation's job names has ended, and all its output is written. If anything
 * else comes first, it kills the process. Returns the exit code.
 */
int attachment_run(struct request *request);
