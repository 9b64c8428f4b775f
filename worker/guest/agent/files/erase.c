/*
 * Each level holds a descriptor. A folder that is too deep is moved up to the top, and removed in a later
 * pass. Climbing back by ".." instead would let a process that moves folders meanwhile lead out of the tree.
 */
#include "worker/guest/agent/files/erase.h"

#include "common/base/cleanup.h"
#include "common/linux/path.h"
#include "worker/guest/agent/files/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    MAX_DEPTH = 32,
};

DEFINE_CLEANUP(DIR *, closedir)

struct erase_pass {
    int top;
    bool has_moved_up;
};

/* The folder's owner may have taken away its own rights. */
static int open_folder(int parent, const char *name)
{
    struct stat status;
    int fd = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU)
        chmod(FD_PATH(fd), S_IRWXU);
    return fd;
}

/* ENOTEMPTY for a folder that can go once it is empty. A mount point gives EBUSY instead. */
static int remove_leaf(int parent, const char *name)
{
    if (unlinkat(parent, name, 0) == 0 || (errno == EISDIR && unlinkat(parent, name, AT_REMOVEDIR) == 0))
        return 0;
    return errno == EEXIST ? ENOTEMPTY : errno;
}

static int empty(struct erase_pass *pass, int folder, int depth);

static int remove_entry(struct erase_pass *pass, int parent, const char *name, int depth)
{
    int failure = remove_leaf(parent, name);
    if (failure != ENOTEMPTY)
        return failure;
    AUTO_CLOSE int folder = open_folder(parent, name);
    if (folder < 0)
        return errno;
    if (depth < MAX_DEPTH)
        return (failure = empty(pass, folder, depth + 1)) ? failure : remove_leaf(parent, name);

    pass->has_moved_up = true;
    char name_at_top[FILE_TEMP_NAME_SIZE];
    return renameat(parent, name, pass->top, file_path_temp_name(name_at_top)) < 0 ? errno : 0;
}

static int empty(struct erase_pass *pass, int folder, int depth)
{
    AUTO_CLOSE int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(closedir_at) DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        return errno;
    TAKE_FD(fd);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        int failure = path_is_dots(entry->d_name) ? 0 : remove_entry(pass, folder, entry->d_name, depth);
        if (failure && failure != ENOENT)
            return failure;
    }
    return 0;
}

int file_erase_contents(int parent, const char *name)
{
    AUTO_CLOSE int top = open_folder(parent, name);
    if (top < 0)
        return errno;
    for (;;) {
        struct erase_pass pass = {.top = top};
        int failure = empty(&pass, top, 0);
        if (failure || !pass.has_moved_up)
            return failure;
    }
}

int file_erase(int parent, const char *name)
{
    int failure = remove_leaf(parent, name);
    if (failure != ENOTEMPTY)
        return failure;
    return (failure = file_erase_contents(parent, name)) ? failure : remove_leaf(parent, name);
}
