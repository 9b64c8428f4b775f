/*
 * The kernel charges a page to the cgroup of the process that first writes it. That is the agent's, so a
 * subprocess in a cgroup of its own pays for none of the file, however much of it the subprocess maps.
 */
#include "worker/guest/agent/files/stdin_file.h"

#include "common/base/cleanup.h"
#include "common/base/temp_file.h"
#include "worker/guest/agent/files/path.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

static int file_fd = -1;
static int64_t file_bytes;

int stdin_file_create(void)
{
    file_fd = memfd_create("stdin", MFD_CLOEXEC);
    /* Opening /dev/stdin opens the file anew, and the subprocess's user may do that only to read it. */
    return file_fd < 0 || fchmod(file_fd, 0444) < 0 ? -errno : 0;
}

int stdin_file_append(struct slice bytes)
{
    file_bytes += (int64_t)bytes.size;
    return temp_file_write(file_fd, bytes) < 0 ? -errno : 0;
}

int stdin_file_open(void)
{
    return open(FD_PATH(file_fd), O_RDONLY | O_CLOEXEC);
}

void stdin_file_remove(void)
{
    if (TAKE_AND_LEAVE(file_bytes, 0) > 0)
        (void)!ftruncate(file_fd, 0);
    close_at(&file_fd);
}

int64_t stdin_file_bytes(void)
{
    return file_bytes;
}
