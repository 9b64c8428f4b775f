/* Attaches files and stdin to a job: inline while the record has room, and otherwise as blobs. */
#pragma once

#include "client/cli/request/request.h"

/* Attaches the files of --file to the invocation's job, and stdin if asked. Returns an exit code. */
int payload_attach(struct cli_request *request, bool with_stdin);
