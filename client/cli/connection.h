/* The libsandq client that a command works with. */
#pragma once

#include "client/cli/invocation.h"

DEFINE_CLEANUP(sandq_client *, sandq_client_destroy)
DEFINE_CLEANUP(sandq_result *, sandq_result_destroy)
#define AUTO_CLIENT CLEANUP(sandq_client_destroy_at)
#define AUTO_ANSWER CLEANUP(sandq_result_destroy_at)

/* A client with the invocation's settings, not connected. */
int connection_prepare(const struct invocation *invocation, sandq_client **client, struct error *error);

/* Connects to the cluster, or starts the local worker. `on_event` may be NULL. */
int connection_open(const struct invocation *invocation, sandq_event_function *on_event, void *context,
                    sandq_client **client, struct error *error);

/* Turns what a call on `client` returned into this project's kind of error. Passes anything else through. */
int connection_check(const sandq_client *client, int status, struct error *error);
