/*
 * A socket in the state folder, through which `sandq-worker drain --wait` drains the worker beside it. A
 * supervisor's stop hook uses it, because it works while Redis is down and cannot reach another worker.
 */
#pragma once

#include "common/base/error.h"
#include "common/loop/loop.h"

struct drain_socket;

typedef void drain_fn(void *context, int64_t deadline_ms);

/* The caller must hold the folder's lock. */
int drain_socket_open(struct event_base *base, const char *state_dir, drain_fn *drain, void *context,
                      struct drain_socket **opened, struct error *error);

/* Tells the waiting commands that the worker has stopped. It blocks briefly, so call it after the loop. */
void drain_socket_close(struct drain_socket *server);

/* The command's end. It blocks until the worker has stopped, and fails if the worker died instead. */
int drain_socket_request(const char *state_dir, int64_t deadline_ms, struct error *error);
