/*
 * A volume may hold a job's links, and another sandbox may be changing them right now. So a mount point in a
 * volume is looked up from the volume's descriptor, through no link. All other mount points are looked up
 * before the first volume is mounted, through the image's links alone. Mounts go onto descriptors.
 */
#include "worker/runtime/native/rootfs/job_mounts.h"

#include "common/linux/beneath.h"
#include "common/linux/mounts.h"
#include "common/linux/path.h"
#include "worker/runtime/driver/mount_rules.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#define WORKDIR_ON_DISK HELPER_DISK "/work"

/* The innermost of the first `count` mounts that holds `path`, or NULL. Parents come first in the list. */
static const struct detached_mount *find_holder(const struct detached_mounts *mounts, size_t count,
                                                const char *path)
{
    while (count-- > 0)
        if (path_beneath(mounts->items[count].path, path))
            return &mounts->items[count];
    return NULL;
}

/* Opens a mount point, and makes it if it is missing. `holder` is the mount that `path` is in, or NULL. */
static int open_point(const struct detached_mount *holder, const char *path, bool is_folder,
                      struct error *error)
{
    int tree = holder ? holder->fd : AT_FDCWD;
    enum link_rule rule = holder ? LINKS_REFUSED : LINKS_ROOTED;
    const char *rest = holder ? path_beneath(holder->path, path) : path, *name;
    rest += *rest == '/';

    int fd = is_folder ? beneath_folder(tree, rest, true, rule) : beneath_open(tree, rest, O_PATH, rule);
    if (fd < 0 && !is_folder && errno == ENOENT) {
        AUTO_CLOSE int parent = beneath_parent(tree, rest, true, rule, &name);
        fd = parent < 0 ? -1 : beneath_open(tree, rest, O_RDONLY | O_CREAT, rule);
    }
    if (fd >= 0)
        return fd;
    if (holder && errno == ELOOP)
        return error_set(error, ELOOP, "the volume that holds it has a link on the way");
    if (holder && errno == EROFS)
        return error_set(error, EROFS, "the read-only volume that holds it has no such folder");
    return error_errno(error, "cannot make it");
}

static int make_workdir(const char *workdir, struct error *error)
{
    AUTO_CLOSE int point = open_point(NULL, workdir, true, error);
    if (point < 0)
        return -error->number;
    if (mount_rules_is_scratch(workdir))
        return TAKE_FD(point);
    if (make_folders(WORKDIR_ON_DISK, error) < 0)
        return -error->number;
    AUTO_CLOSE int folder = open_tree(AT_FDCWD, WORKDIR_ON_DISK, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (folder < 0 || detached_mount_attach(folder, point) < 0)
        return error_errno(error, "cannot mount it");
    return TAKE_FD(folder);
}

/* `points` needs no closing, since the process either exits or execs the agent. */
static int attach_mounts(const struct detached_mounts *mounts, struct error *error)
{
    int points[MAX_MOUNTS];
    for (size_t i = 0; i < mounts->count; i++) {
        const struct detached_mount *mount = &mounts->items[i];
        bool is_held = find_holder(mounts, i, mount->path);
        points[i] = is_held ? -1 : open_point(NULL, mount->path, mount->is_folder, error);
        if (!is_held && points[i] < 0)
            return error_wrap(error, "cannot mount %.100s", mount->path);
    }
    for (size_t i = 0; i < mounts->count; i++) {
        const struct detached_mount *mount = &mounts->items[i], *holder = find_holder(mounts, i, mount->path);
        AUTO_CLOSE int point = holder ? open_point(holder, mount->path, mount->is_folder, error) : points[i];
        if (point < 0)
            return error_wrap(error, "cannot mount %.100s", mount->path);
        if (detached_mount_attach(mount->fd, point) < 0)
            return error_errno(error, "cannot mount %.100s", mount->path);
    }
    return 0;
}

static int attach_in_order(const struct rootfs_plan *plan, enum frame_type *refusal, struct error *error)
{
    const char *workdir = plan->spec->workdir;
    const struct detached_mount *holder = find_holder(&plan->mounts, plan->mounts.count, workdir);
    AUTO_CLOSE int fd = holder ? -1 : make_workdir(workdir, error);
    if (holder || fd >= 0) {
        if (attach_mounts(&plan->mounts, error) < 0) {
            *refusal = plan->spec->mount_count > 0 ? FRAME_BAD_VOLUME : FRAME_FATAL;
            return -error->number;
        }
        if (holder)
            fd = open_point(holder, workdir, true, error);
    }
    if (fd < 0)
        *refusal = FRAME_BAD_WORKDIR;
    return TAKE_FD(fd);
}

int job_mounts_attach(const struct rootfs_plan *plan, enum frame_type *refusal, struct error *error)
{
    /* New folders must be the job's, but making them takes capabilities that setfsuid() would drop. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return error_errno(error, "cannot prepare to change users");
    uid_t uid = (uid_t)setfsuid(SANDBOX_UID);
    gid_t gid = (gid_t)setfsgid(SANDBOX_UID);
    AUTO_CLOSE int workdir = attach_in_order(plan, refusal, error);
    setfsgid(gid);
    setfsuid(uid);
    if (prctl(PR_SET_SECUREBITS, 0) < 0)
        return error_errno(error, "cannot become the agent's user again");
    return TAKE_FD(workdir);
}
