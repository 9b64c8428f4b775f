/* The descriptor behind sandq_fd(): an epoll set, with an eventfd that any thread can wake. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

struct poll_set {
    int poll_fd;
    int event_fd;
};

/* Close the set also after a failure. */
int poll_set_open(struct poll_set *poll_set, struct error *error);
void poll_set_close(struct poll_set *poll_set);

void poll_set_wake(const struct poll_set *poll_set);
void poll_set_clear(const struct poll_set *poll_set);

/* The set is ready while `fd` has any of `events`. Closing `fd` does not remove it. */
int poll_set_add(const struct poll_set *poll_set, int fd, uint32_t events, struct error *error);
void poll_set_remove(const struct poll_set *poll_set, int fd);

/* May return early. A negative timeout never ends. */
void poll_set_wait(const struct poll_set *poll_set, int timeout_ms);
