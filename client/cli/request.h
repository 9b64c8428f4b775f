/* One job and its result: what every command but `submit` is made of. */
#pragma once

#include "client/cli/connection.h"

/* Start with {.invocation = ...}. It connects at its first use. */
struct request {
    const struct invocation *invocation;
    sandq_client *client;
    sandq_result *answer;
    json_t *result; /* `answer`, parsed */
};

#define AUTO_REQUEST CLEANUP(request_release)

void request_release(struct request *request);

/*
 * Sends the invocation's job as `op` to the topic where that belongs, and waits for the result, which it
 * prints if --json was given. Returns 0 with a result of any status, or says why there is none and returns an
 * exit code.
 */
int request_send(struct request *request, const char *op);

/* The same, but anything other than `ok` is said and returned as an exit code. */
int request_data(struct request *request, const char *op, json_t **data);
