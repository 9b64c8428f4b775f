/* Clean-up tied to scope. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))

/* Defines `destructor_at(type *)` for use in CLEANUP(). */
#define DEFINE_CLEANUP(type, destructor)                                                   \
    static inline __attribute__((unused)) void destructor##_at(__typeof__(type) *variable) \
    {                                                                                      \
        if (*variable)                                                                     \
            destructor(*variable);                                                         \
    }

static inline void free_at(void *variable)
{
    free(*(void **)variable);
}

/* Keeps errno, since it can run between a failed call and the code that reports the failure. */
static inline void close_at(int *fd)
{
    if (*fd >= 0) {
        int saved = errno;
        close(*fd);
        errno = saved;
    }
    *fd = -1;
}

#define AUTO_FREE CLEANUP(free_at)
#define AUTO_CLOSE CLEANUP(close_at)

/* These move ownership: each gives the value and leaves the variable empty. */
#define TAKE_AND_LEAVE(variable, empty)           \
    ({                                            \
        __typeof__(variable) taken_ = (variable); \
        (variable) = (empty);                     \
        taken_;                                   \
    })
#define TAKE_PTR(variable) TAKE_AND_LEAVE(variable, NULL)
#define TAKE_FD(variable) TAKE_AND_LEAVE(variable, -1)

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))
