/*
 * What every kind of request shares. A request queues its frames, calls request_begin(), and is given the
 * agent's frames until it calls request_end().
 */
#pragma once

#include "worker/sandbox/input.h"
#include "worker/sandbox/state.h"

/* This bound on what an agent says keeps a session's sums from overflowing. */
#define MAX_MEASURE (INT64_C(1) << 50)

struct request_kind {
    /* False for an invalid frame, which loses the sandbox. */
    bool (*receive)(struct sandbox_request *request, const struct frame *frame);
    /* Optional. Runs from the event loop, once the sandbox is up. */
    void (*proceed)(struct sandbox_request *request);
    /* Optional. Frees what the request holds, but not the request. */
    void (*release)(struct sandbox_request *request);
};

/* The first member of each kind's own struct. */
struct sandbox_request {
    const struct request_kind *kind;
    struct sandbox *sandbox;
    uint32_t stream;
    void *context;
    struct input_sender input; /* of its subprocess */
    int64_t stdin_bytes;       /* that the agent holds in a file */
    bool uses_proxy, is_cancellable;
};

/* Takes `request`, sends what is queued, and loses the sandbox if the answer is long overdue. */
void request_begin(struct sandbox *sandbox, struct sandbox_request *request, int64_t expected_ms);

/* As request_begin(), for a request that is one subprocess. */
void request_begin_subprocess(struct sandbox *sandbox, struct sandbox_request *request,
                              const struct subprocess_spec *subprocess);

/* False for an invalid frame. */
bool request_receive(struct sandbox_request *request, const struct frame *frame);

void request_send(struct sandbox_request *request, enum frame_type type, const void *payload, size_t size);

/* Lets the sandbox take another request. The caller then runs its callback, and then request_free(). */
void request_end(struct sandbox_request *request);
void request_free(struct sandbox_request *request);

bool request_usage_is_sane(const struct subprocess_usage *usage);

/* Reads a FRAME_ENDED. False if it is any other, or holds what no agent sends. */
bool request_read_end(const struct frame *frame, struct subprocess_end *end);
