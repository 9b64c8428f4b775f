/* Jobs and their results, one at a time: what every command but `submit` is made of. */
#pragma once

#include "client/cli/connection.h"
#include "client/cli/stall.h"

/* Start with {.invocation = ...}, and `on_event` if events are wanted. It connects at its first use. */
struct request {
    const struct invocation *invocation;
    sandq_event_function *on_event;
    void *event_context;

    /* NULL, or called again and again while a job's result is awaited, with any other job's result or NULL.
     */
    int (*on_turn)(void *context, const sandq_result *other, struct error *error);
    void *turn_context;
    bool wakes_for_stdin;

    sandq_client *client;
    struct stall stall;
    sandq_result *answer;
    json_t *result; /* `answer`, parsed */
};

#define AUTO_REQUEST CLEANUP(request_release)

void request_release(struct request *request);

int request_connect(struct request *request, struct error *error);

/* A new job of `op`, with those of the invocation's fields that the NULL-terminated `fields` names. */
json_t *request_new_job(const struct request *request, const char *op, const char *const *fields);

/*
 * Sends the invocation's job as `op` to the topic where that belongs, and waits for the result, which it
 * prints if --json was given. A signal that was deferred cancels the job. Returns 0 with a result of any
 * status, or says why there is none and returns an exit code.
 */
int request_send(struct request *request, const char *op);

/* The same for any other job, whose result is never printed. */
int request_exchange(struct request *request, const json_t *job);

/* As request_send(), but anything other than `ok` is said and returned as an exit code. */
int request_data(struct request *request, const char *op, json_t **data);

/* Sends a job that cleans up, whatever signal has come, and waits a few seconds at most. */
void request_tidy(struct request *request, const json_t *job);

/* For several jobs at a time, as sandq_submit(). `tag` is not NULL. */
int request_submit(struct request *request, const json_t *job, void *tag, struct error *error);

/* Returns 1 with a result of such a job, or 0 after a short wait or a signal. */
int request_next(struct request *request, sandq_result **result, struct error *error);

/* sandq_upload() or sandq_download(). */
typedef __typeof__(sandq_upload) transfer_function;

/* As request_exchange(), for a transfer. -ECANCELED after a signal that was deferred. */
int request_transfer(struct request *request, transfer_function *transfer, const json_t *job, int fd,
                     struct error *error);

static inline json_t *request_datum(const struct request *request, const char *name)
{
    return json_member(json_member(request->result, "data"), name);
}
