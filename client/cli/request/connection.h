/* Opens the libsandq client that a command works with. */
#pragma once

#include "client/cli/command_line/invocation.h"
#include "client/cli/request/outcome.h"

DEFINE_CLEANUP(sandq_client *, sandq_client_destroy)
DEFINE_CLEANUP(sandq_result *, sandq_result_destroy)
#define AUTO_CLIENT CLEANUP(sandq_client_destroy_at)
#define AUTO_ANSWER CLEANUP(sandq_result_destroy_at)

/* Makes a client with the invocation's settings, but does not connect it. */
int connection_prepare(const struct cli_invocation *invocation, sandq_client **client, struct error *error);

/* Connects to the cluster, or starts the local worker. `on_event` may be NULL. */
int connection_open(const struct cli_invocation *invocation, sandq_event_function *on_event, void *context,
                    sandq_client **client, struct error *error);

/* Returns the `status` of a call on `client`, and fills `error` if it is negative. */
int connection_check(const sandq_client *client, int status, struct error *error);
