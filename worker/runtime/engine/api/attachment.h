/* The connection to a container's standard streams, which carries the channel. */
#pragma once

#include "common/loop/loop.h"
#include "worker/runtime/engine/api/api.h"

struct attachment;

/*
 * `changed` runs from the loop when it has opened, when it has ended, and when output comes that is not yet
 * relayed. It may destroy the attachment.
 */
struct attachment *attachment_new(struct event_base *base, const struct api *api, const char *container,
                                  loop_fn *changed, void *context);

/* The container's standard input ends. Accepts NULL. */
void attachment_destroy(struct attachment *attachment);

bool attachment_is_open(const struct attachment *attachment);

/* Why it has ended, or NULL. */
const char *attachment_end(const struct attachment *attachment);

/* The container's output that has not been relayed. */
struct slice attachment_peek(const struct attachment *attachment);

/* From now on, copies both ways between the container and `fd`, which it borrows. */
void attachment_relay(struct attachment *attachment, int fd);
