#include "worker/guest/agent/files/path.h"

#include "common/base/cleanup.h"
#include "worker/guest/channel/file_ops.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

int file_path_make_parents(char *path)
{
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/')) && slash[strspn(slash, "/")];) {
        *slash = '\0';
        int made = mkdir(path, 0755);
        *slash = '/';
        if (made < 0 && errno != EEXIST)
            return -1;
    }
    return 0;
}

int file_path_open_parent(char *path, const char **name)
{
    if (strlen(path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/';)
        path[--size] = '\0';
    *name = basename(path);
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)(*name - path), path);
    return open(*parent ? parent : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

const char *file_path_of_fd(int fd, char path[FD_PATH_SIZE])
{
    snprintf(path, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
    return path;
}

int file_path_open_regular(const char *path, int flags, bool follow)
{
    struct stat status;
    AUTO_CLOSE int found = open(path, O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
    if (found < 0 || fstat(found, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = ERRNO_NOT_A_FILE;
        return -1;
    }
    /* A lease on the file would block the call too. */
    return open(FD_PATH(found), flags | O_NONBLOCK | O_CLOEXEC);
}

const char *file_path_temp_name(char name[FILE_TEMP_NAME_SIZE])
{
    unsigned long long number = 0;
    (void)!getrandom(&number, sizeof number, 0);
    snprintf(name, FILE_TEMP_NAME_SIZE, ".sandq-%016llx", number);
    return name;
}
