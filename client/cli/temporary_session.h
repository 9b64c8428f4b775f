/* A session that a command makes for itself, where the user has named none. */
#pragma once

#include "client/cli/request.h"

/*
 * As request_exchange(). If the result is `ok`, the invocation's job now names the session, which has the
 * job's sandbox and limits.
 */
int temporary_session_create(struct request *request);

void temporary_session_end(struct request *request);
