#include "worker/guest/confine/inherited_fds.h"

#include <fcntl.h>
#include <unistd.h>

static bool is_open[AGENT_FD_END];

void inherited_fds_scan(void)
{
    for (int fd = AGENT_FD_CODE_DIR; fd < AGENT_FD_END; fd++)
        is_open[fd] = fcntl(fd, F_SETFD, FD_CLOEXEC) == 0;
}

int inherited_fd_open(enum agent_fd fd, const char *path, int flags)
{
    int opened = open(path, flags | O_CLOEXEC);
    if (opened < 0)
        return -1;
    is_open[fd] = opened == (int)fd || dup3(opened, fd, O_CLOEXEC) >= 0;
    if (opened != (int)fd)
        close(opened);
    return is_open[fd] ? 0 : -1;
}

bool inherited_fd_exists(enum agent_fd fd)
{
    return is_open[fd];
}
