#include "worker/agent/code_file.h"

#include "common/base/cleanup.h"
#include "worker/agent/grants.h"

#include <fcntl.h>

static int open_folder(void)
{
    if (granted(AGENT_FD_CODE_DIR))
        return fcntl(AGENT_FD_CODE_DIR, F_DUPFD_CLOEXEC, 0);
    return open(AGENT_CODE_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int code_file_write(const char *name, struct slice code)
{
    AUTO_CLOSE int folder = open_folder();
    AUTO_CLOSE int fd = folder < 0 ? -1 : openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    ssize_t written = fd < 0 ? -1 : write(fd, code.data, code.size);
    if (written < 0)
        return -errno;
    return (size_t)written == code.size ? 0 : -ENOSPC;
}

void code_file_remove(const char *name)
{
    AUTO_CLOSE int folder = open_folder();
    unlinkat(folder, name, 0);
}
