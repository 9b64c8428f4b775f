#include "worker/guest/agent/files/read.h"

#include "common/base/cleanup.h"
#include "worker/guest/agent/files/path.h"
#include "worker/guest/agent/files/wire.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <sys/param.h>
#include <sys/statfs.h>

enum {
    STEP_BYTES = 65536,
};

/* This process is a copy of the agent, so /proc/self has the agent's program and the map of its memory. */
static bool tells_of_the_agent(int fd)
{
    struct stat file, program;
    if (fstat(fd, &file) == 0 && stat("/proc/self/exe", &program) == 0 && file.st_dev == program.st_dev &&
        file.st_ino == program.st_ino)
        return true;
    struct statfs system;
    char path[64] = "";
    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC &&
           readlink(file_path_of_fd(fd, (char[FD_PATH_SIZE]){0}), path, sizeof path - 1) > 0 &&
           fnmatch("*maps*", path, 0) == 0 && strtol(path + sizeof "/proc", NULL, 10) == getpid();
}

int file_read_open(const char *path, bool follow)
{
    AUTO_CLOSE int fd = file_path_open_regular(path, O_RDONLY, follow);
    if (fd < 0 || !tells_of_the_agent(fd))
        return TAKE_FD(fd);
    errno = EACCES;
    return -1;
}

static bool is_removable(char *path)
{
    const char *name;
    AUTO_CLOSE int folder = file_path_open_parent(path, &name);
    return folder >= 0 && faccessat(folder, ".", W_OK, 0) == 0;
}

/* The size is no guide: a file in /proc has none, and any may grow. */
static int send_range(int fd, int64_t offset, int64_t length)
{
    char bytes[STEP_BYTES];
    for (length = MIN(length, INT64_MAX - offset); length > 0;) {
        ssize_t got = pread(fd, bytes, (size_t)MIN(length, STEP_BYTES), offset);
        if (got <= 0)
            return got < 0 ? errno : 0;
        file_wire_send(bytes, (size_t)got);
        offset += got;
        length -= got;
    }
    return 0;
}

int file_read_main(char **arguments)
{
    int64_t offset = file_wire_number(arguments[1], 0), length = file_wire_number(arguments[2], INT64_MAX);
    int64_t most = file_wire_number(arguments[3], 0);
    bool is_exact = *arguments[4];

    struct stat status;
    AUTO_CLOSE int fd = file_read_open(arguments[0], !is_exact);
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno;
    struct file_facts facts = file_wire_facts(&status);
    facts.is_removable = is_exact && is_removable(arguments[0]);
    file_wire_send(&facts, sizeof facts);
    return MIN(facts.size - offset, length) > most ? EFBIG : send_range(fd, offset, MIN(length, most + 1));
}
