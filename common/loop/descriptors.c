#include "common/loop/descriptors.h"

#include "common/linux/descriptor_count.h"

#include <errno.h>
#include <inttypes.h>

enum {
    AMPLE_LIMIT = 4096,
};

static struct {
    int64_t size, used;
} shares[SHARE_COUNT] = {
    [SHARE_HTTP] = {.size = 256},    [SHARE_ENDPOINTS] = {.size = 4096}, [SHARE_OUTBOUND] = {.size = 1 << 20},
    [SHARE_LOOKUPS] = {.size = 256}, [SHARE_TRANSFERS] = {.size = 2048},
};

int64_t descriptors_raise_limit(void)
{
    struct rlimit limit = {0};
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return descriptor_limit();
}

int descriptors_check_free(int64_t count, struct error *error)
{
    /* The kernel gives out the lowest free number, so a free one halfway up a large limit saves counting. */
    int limit = descriptor_limit();
    if ((limit >= AMPLE_LIMIT && fcntl(limit / 2, F_GETFD) < 0) || descriptor_count_free(count) == count)
        return 0;
    return error_set(error, EMFILE, "fewer than %" PRId64 " of its %d file descriptors are free (ulimit -n)",
                     count, limit);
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
