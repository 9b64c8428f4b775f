#include "worker/agent/grants.h"

#include <fcntl.h>

static bool is_open[AGENT_FD_END];

void grants_take_stock(void)
{
    for (int fd = AGENT_FD_CODE_DIR; fd < AGENT_FD_END; fd++)
        is_open[fd] = fcntl(fd, F_SETFD, FD_CLOEXEC) == 0;
}

bool granted(enum agent_fd fd)
{
    return is_open[fd];
}
