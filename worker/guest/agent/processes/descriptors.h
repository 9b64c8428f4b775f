/* A sandbox may have few file descriptors, since it gets no more than the worker's own hard limit. */
#pragma once

#include <stdbool.h>

/* How many a use leaves free, so that the session's next job, and then its connections, still get theirs. */
enum descriptor_reserve {
    RESERVE_AFTER_CONNECTION = 24,
    RESERVE_AFTER_PROCESS = 64,
};

bool descriptors_have_room(enum descriptor_reserve reserve);
