/* Counts free file descriptors without opening one. */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/resource.h>

static inline int descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)MIN(limit.rlim_cur, INT_MAX);
}

/*
 * How many more descriptors can be opened, up to `most`. The kernel hands out the lowest free number, so the
 * search from the top is short until few are left.
 */
static inline int64_t descriptor_count_free(int64_t most)
{
    int64_t count = 0;
    for (int fd = descriptor_limit() - 1; fd >= 0 && count < most; fd--)
        count += fcntl(fd, F_GETFD) < 0;
    return count;
}
