#include "worker/agent/write_file.h"

#include "common/base/cleanup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    SPLICE_STEP = 1 << 20,
};

static int make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int made = mkdir(path, 0755);
        *slash = '/';
        if (made < 0 && errno != EEXIST)
            return errno;
    }
    return 0;
}

static int fill(int fd, mode_t mode)
{
    ssize_t moved;
    do
        moved = splice(STDIN_FILENO, NULL, fd, NULL, SPLICE_STEP, 0);
    while (moved > 0);
    return moved < 0 || fchmod(fd, mode) < 0 ? errno : 0;
}

int write_file_main(char **arguments)
{
    char *path = arguments[0];
    if (!*path || !arguments[1])
        return EINVAL;
    struct stat existing;
    const char *name = basename(path);
    if (!*name || (lstat(path, &existing) == 0 && S_ISDIR(existing.st_mode)))
        return EISDIR;
    int failure = make_parents(path);
    if (failure)
        return failure;

    char temporary[PATH_MAX];
    if (snprintf(temporary, sizeof temporary, "%.*s.sandq-XXXXXX", (int)(name - path), path) >= PATH_MAX)
        return ENAMETOOLONG;
    AUTO_CLOSE int fd = mkstemp(temporary);
    if (fd < 0)
        return errno;

    failure = fill(fd, (mode_t)strtoul(arguments[1], NULL, 8));
    if (!failure && rename(temporary, path) < 0)
        failure = errno;
    if (failure)
        unlink(temporary);
    return failure;
}
