/* The connection to a container's standard streams, which carries the channel. */
#pragma once

#include "common/loop/loop.h"
#include "worker/runtime/engine/api/api.h"

struct engine_attachment;

/*
 * `changed` runs from the loop when the attachment opens or ends, and when output arrives that is not being
 * relayed. It may destroy the attachment.
 */
struct engine_attachment *attachment_new(struct event_base *base, const struct api *api,
                                         const char *container, loop_fn *changed, void *context);

/* Ends the container's standard input. Accepts NULL. */
void attachment_destroy(struct engine_attachment *attachment);

bool attachment_is_open(const struct engine_attachment *attachment);

/* Why the attachment has ended, or NULL. */
const char *attachment_end(const struct engine_attachment *attachment);

/* The container's output that has not been relayed. */
struct slice attachment_peek(const struct engine_attachment *attachment);

/* From now on, copies both ways between the container and `fd`, which it borrows. */
void attachment_relay(struct engine_attachment *attachment, int fd);
