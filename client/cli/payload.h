/* The files and the stdin that go with a job: inside it while there is room, and else as blobs. */
#pragma once

#include "client/cli/request.h"

/*
 * Puts the files that --file named into the invocation's job, and stdin too if `with_stdin`. Says what fails,
 * and returns an exit code.
 */
int payload_attach(struct request *request, bool with_stdin);
