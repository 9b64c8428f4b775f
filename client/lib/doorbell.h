/* The one descriptor that a client's caller polls: an epoll set, with an eventfd that any thread can ring. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

struct doorbell {
    int poll_fd;
    int event_fd;
};

/* Close it also after a failure. */
int doorbell_open(struct doorbell *doorbell, struct error *error);
void doorbell_close(struct doorbell *doorbell);

void doorbell_ring(const struct doorbell *doorbell);
void doorbell_silence(const struct doorbell *doorbell);

/* Makes the doorbell sound for as long as `fd` has any of `events`. Closing `fd` does not undo it. */
int doorbell_watch(const struct doorbell *doorbell, int fd, uint32_t events, struct error *error);
void doorbell_unwatch(const struct doorbell *doorbell, int fd);

/* May return early. A negative timeout is none. */
void doorbell_wait(const struct doorbell *doorbell, int timeout_ms);
