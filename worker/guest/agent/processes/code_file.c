#include "worker/guest/agent/processes/code_file.h"

#include "common/base/cleanup.h"
#include "common/base/temp_file.h"
#include "worker/guest/confine/inherited_fds.h"
#include "worker/guest/startup/files.h"

#include <fcntl.h>

static int open_folder(void)
{
    if (inherited_fd_exists(AGENT_FD_CODE_DIR))
        return fcntl(AGENT_FD_CODE_DIR, F_DUPFD_CLOEXEC, 0);
    return open(AGENT_CODE_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int write_file(int folder, const char *name, struct slice bytes)
{
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return fd < 0 || temp_file_write(fd, bytes) < 0 ? -errno : 0;
}

int code_file_write(const char *name, struct slice code, uint32_t flags)
{
    AUTO_CLOSE int folder = open_folder();
    int result = folder < 0 ? -errno : write_file(folder, name, code);
    for (size_t i = 0; result == 0 && i < LENGTH_OF(startup_files); i++)
        if (flags & startup_files[i].flag)
            result = write_file(folder, startup_files[i].name, startup_file_bytes(&startup_files[i]));
    return result;
}

void code_file_remove(const char *name, uint32_t flags)
{
    AUTO_CLOSE int folder = open_folder();
    unlinkat(folder, name, 0);
    for (size_t i = 0; i < LENGTH_OF(startup_files); i++)
        if (flags & startup_files[i].flag)
            unlinkat(folder, startup_files[i].name, 0);
}
