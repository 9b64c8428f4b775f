#include "worker/runtime/native/rootfs/detached_mount.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

int graft_cut(int source, enum graft_access access, struct error *error)
{
    static const unsigned attributes[] = {
        [GRAFT_READ_ONLY] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY,
        [GRAFT_WRITABLE] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
        [GRAFT_DEVICE] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY, /* which spares only the node's own mode */
    };
    AUTO_CLOSE int fd =
        open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    if (fd < 0)
        return error_errno(error, "cannot copy its mount");

    /* Private, or what the sandbox mounts in it would appear on the host. */
    struct mount_attr change = {.attr_set = attributes[access], .propagation = MS_PRIVATE};
    if (mount_setattr(fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) < 0)
        return error_errno(error, "cannot restrict its mount, which takes Linux 5.12");
    return TAKE_FD(fd);
}

int grafts_add(struct grafts *grafts, int fd, const char *path, enum graft_access access, struct error *error)
{
    AUTO_CLOSE int taken = fd;
    struct stat status;
    if (grafts->count == MAX_GRAFTS)
        return error_set(error, E2BIG, "a sandbox can have at most %d mounts", MAX_GRAFTS);
    if (fstat(taken, &status) < 0)
        return error_errno(error, "cannot examine it");
    grafts->items = alloc_checked(reallocarray(grafts->items, grafts->count + 1, sizeof *grafts->items));
    grafts->items[grafts->count++] =
        (struct graft){TAKE_FD(taken), alloc_string(path), access, S_ISDIR(status.st_mode)};
    return 0;
}

bool grafts_have(const struct grafts *grafts, enum graft_access access)
{
    for (size_t i = 0; i < grafts->count; i++)
        if (grafts->items[i].access == access)
            return true;
    return false;
}

void grafts_release(struct grafts *grafts)
{
    for (size_t i = 0; i < grafts->count; i++) {
        close(grafts->items[i].fd);
        free(grafts->items[i].path);
    }
    free(grafts->items);
    *grafts = (struct grafts){0};
}

int graft_attach(int fd, int target)
{
    return move_mount(fd, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}
