#include "common/loop/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/resource.h>

static struct {
    int64_t size, used;
} shares[SHARE_COUNT] = {
    [SHARE_HTTP] = {256},    [SHARE_ENDPOINTS] = {4096}, [SHARE_OUTBOUND] = {1 << 20},
    [SHARE_LOOKUPS] = {256}, [SHARE_TRANSFERS] = {2048},
};

static int current_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)MIN(limit.rlim_cur, INT_MAX);
}

int64_t descriptors_raise_limit(void)
{
    struct rlimit limit = {0};
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return current_limit();
}

/* The kernel hands out the lowest free number, so the search from the top is short until few are left. */
int64_t descriptors_count_free(int64_t most)
{
    int64_t count = 0;
    for (int fd = current_limit() - 1; fd >= 0 && count < most; fd--)
        count += fcntl(fd, F_GETFD) < 0;
    return count;
}

int descriptors_check_free(int64_t count, struct error *error)
{
    if (descriptors_count_free(count) == count)
        return 0;
    return error_set(error, EMFILE, "fewer than %" PRId64 " of its %d file descriptors are free (ulimit -n)",
                     count, current_limit());
}

int64_t descriptor_share_size(enum descriptor_share share)
{
    return shares[share].size;
}

void descriptor_share_lower(enum descriptor_share share, int64_t size)
{
    shares[share].size = MIN(shares[share].size, size);
}

bool descriptor_share_take(enum descriptor_share share)
{
    bool has_room = shares[share].used < shares[share].size;
    shares[share].used += has_room;
    return has_room;
}

void descriptor_share_give_back(enum descriptor_share share)
{
    shares[share].used--;
}
