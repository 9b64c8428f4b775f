#include "worker/agent/descriptors.h"

#include "common/base/cleanup.h"

#include <fcntl.h>
#include <sys/resource.h>

/* The kernel hands out the lowest free number, so the highest ones are the reserve. */
bool descriptors_have_room(enum descriptor_reserve reserve)
{
    struct rlimit limit;
    AUTO_CLOSE int lowest = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return lowest >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)lowest + reserve < limit.rlim_cur;
}
