/* Starts the helper, and holds the worker's end of the socket to it. */
#pragma once

#include "worker/runtime/native/helper/protocol.h"

#include <event2/event.h>

struct helper_link;

/* `reply` is NULL, once, when the helper has died. */
typedef void helper_reply_fn(void *context, const struct helper_reply *reply);

/* Waits until the helper is ready. It forks, so call it before the first thread starts. */
int helper_link_open(struct event_base *base, const struct cgroup_tree *cgroups,
                     const struct settings *settings, int64_t memory_bound, helper_reply_fn *replied,
                     void *context, struct helper_link **link, struct error *error);

/* Waits until the helper has cleaned up and exited. Accepts NULL. */
void helper_link_close(struct helper_link *link);

bool helper_link_alive(const struct helper_link *link);

/* Takes `fd`, which may be -1. Requests are queued, and dropped if the helper dies. */
void helper_link_send(struct helper_link *link, const struct helper_request *request, struct slice text,
                      int fd);
