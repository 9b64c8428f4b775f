#include "worker/agent/reset_folder.h"

#include "common/base/cleanup.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

DEFINE_CLEANUP(DIR *, closedir)

/* Each level holds a descriptor, so the limit on those bounds the depth. */
static int remove_tree(int parent_fd, const char *name)
{
    if (unlinkat(parent_fd, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return errno;

    /* Its owner may have taken away its own rights. */
    if (fchmodat(parent_fd, name, 0700, 0) < 0)
        return errno;
    AUTO_CLOSE int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    CLEANUP(closedir_at) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return errno;
    int folder_fd = TAKE_FD(fd);

    for (const struct dirent *entry; (entry = readdir(folder));) {
        bool is_own = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
        int failure = is_own ? remove_tree(folder_fd, entry->d_name) : 0;
        if (failure)
            return failure;
    }
    return unlinkat(parent_fd, name, AT_REMOVEDIR) < 0 ? errno : 0;
}

int reset_folder_main(char **arguments)
{
    int failure = remove_tree(AT_FDCWD, arguments[0]);
    if (failure)
        return failure;
    return mkdir(arguments[0], 0755) < 0 ? errno : 0;
}
