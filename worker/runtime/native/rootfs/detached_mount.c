#include "worker/runtime/native/rootfs/detached_mount.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

int detached_mount_copy(int source, enum mount_access access, struct error *error)
{
    static const unsigned attributes[] = {
        [ACCESS_READ_ONLY] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY,
        [ACCESS_WRITABLE] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
        [ACCESS_DEVICE] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY, /* read-only protects just the node's mode */
    };
    AUTO_CLOSE int fd =
        open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    if (fd < 0)
        return error_errno(error, "cannot copy its mount");

    /* The copy must be private, or what the sandbox mounts in it would appear on the host. */
    struct mount_attr change = {.attr_set = attributes[access], .propagation = MS_PRIVATE};
    if (mount_setattr(fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) < 0)
        return error_errno(error, "cannot restrict its mount, which takes Linux 5.12");
    return TAKE_FD(fd);
}

int detached_mounts_add(struct detached_mounts *mounts, int fd, const char *path, enum mount_access access,
                        struct error *error)
{
    AUTO_CLOSE int taken = fd;
    struct stat status;
    if (mounts->count == MAX_MOUNTS)
        return error_set(error, E2BIG, "a sandbox can have at most %d mounts", MAX_MOUNTS);
    if (fstat(taken, &status) < 0)
        return error_errno(error, "cannot examine it");
    mounts->items = alloc_checked(reallocarray(mounts->items, mounts->count + 1, sizeof *mounts->items));
    mounts->items[mounts->count++] =
        (struct detached_mount){TAKE_FD(taken), alloc_string(path), access, S_ISDIR(status.st_mode)};
    return 0;
}

bool detached_mounts_have(const struct detached_mounts *mounts, enum mount_access access)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (mounts->items[i].access == access)
            return true;
    return false;
}

void detached_mounts_release(struct detached_mounts *mounts)
{
    for (size_t i = 0; i < mounts->count; i++) {
        close(mounts->items[i].fd);
        free(mounts->items[i].path);
    }
    free(mounts->items);
    *mounts = (struct detached_mounts){0};
}

int detached_mount_attach(int fd, int target)
{
    return move_mount(fd, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}
