/* Sends jobs and waits for their results, for the commands that send only a few at a time. */
#pragma once

#include "client/cli/request/connection.h"
#include "client/cli/request/stall.h"

/* Start with {.invocation = ...}, and `on_event` for events. A request connects when first used. */
struct cli_request {
    const struct cli_invocation *invocation;
    sandq_event_function *on_event;
    void *event_context;

    /* If set, this is called repeatedly during a wait, with another job's result or NULL. */
    int (*on_poll)(void *context, const sandq_result *other, struct error *error);
    void *poll_context;
    bool wakes_for_stdin;

    sandq_client *client;
    struct stall stall;
    double last_event_ms;
    sandq_result *answer;
    json_t *result; /* `answer`, parsed */
};

#define AUTO_REQUEST CLEANUP(request_release)

void request_release(struct cli_request *request);

int request_connect(struct cli_request *request, struct error *error);

/* Makes a job of `op`, with a copy of the named fields of the invocation's job. */
json_t *request_new_job(const struct cli_request *request, const char *op, const char *const *fields);
#define REQUEST_JOB(request, op, ...) request_new_job(request, op, (const char *[]){__VA_ARGS__, NULL})

/*
 * Sends `job` to its operation's topic, and waits for the result. A deferred signal cancels the job. Returns
 * 0 with a result of any status, or prints why there is none and returns an exit code.
 */
int request_exchange(struct cli_request *request, const json_t *job);

/* Exchanges the job, and prints its result with --json or else explains it. Returns the result's exit code.
 */
int request_report(struct cli_request *request, const json_t *job);

/* Calls request_report() with the invocation's job as `op`. */
int request_op(struct cli_request *request, const char *op);

/* Sends a job that cleans up, even after a signal, and waits a few seconds at most. */
void request_clean_up(struct cli_request *request, const json_t *job);

/* Ends the session that the invocation's job names, with request_clean_up(). */
void request_kill_session(struct cli_request *request);

/* Sends a job without waiting, as sandq_submit() does. `tag` must not be NULL. */
int request_submit(struct cli_request *request, const json_t *job, void *tag, struct error *error);

/* Returns 1 with a result of request_submit(), or 0 after a short wait or a signal. */
int request_next(struct cli_request *request, sandq_result **result, struct error *error);

/* The type of sandq_upload() and sandq_download(). */
typedef __typeof__(sandq_upload) transfer_function;

/* Runs a transfer, and keeps its result. Returns -ECANCELED after a deferred signal. */
int request_transfer(struct cli_request *request, transfer_function *transfer, const json_t *job, int fd,
                     struct error *error);

static inline json_t *request_data(const struct cli_request *request)
{
    return json_member(request->result, "data");
}

static inline json_t *request_data_member(const struct cli_request *request, const char *name)
{
    return json_member(request_data(request), name);
}
