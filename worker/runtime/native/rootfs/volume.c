#include "worker/runtime/native/rootfs/volume.h"

#include "common/base/cleanup.h"
#include "common/linux/beneath.h"
#include "worker/runtime/native/rootfs/idmap.h"

#include <fcntl.h>
#include <sys/fsuid.h>

static int open_folder(const char *path, struct stat *owner, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, owner) < 0)
        return error_errno(error, "cannot open its folder");
    return TAKE_FD(fd);
}

/* What is mounted is this descriptor and never the path again, so no later rename can change it. */
static int open_subpath(int volume, const struct mount_spec *mount, const struct stat *owner,
                        struct error *error)
{
    /* New folders are the owner's. Without root, these calls change nothing. */
    uid_t uid = (uid_t)setfsuid(owner->st_uid);
    gid_t gid = (gid_t)setfsgid(owner->st_gid);
    int fd = beneath_folder(volume, mount->subpath ? mount->subpath : "", !mount->read_only, LINKS_WITHIN);
    if (fd < 0)
        fd = errno == EXDEV ? error_set(error, EXDEV, "a link in its subpath leads out of the volume")
                            : error_errno(error, "cannot open its subpath");
    setfsgid(gid);
    setfsuid(uid);
    return fd;
}

int volume_add(struct grafts *grafts, const struct mount_spec *mount, const struct identity *identity,
               uid_t job_uid, struct error *error)
{
    enum graft_access access = mount->read_only ? GRAFT_READ_ONLY : GRAFT_WRITABLE;
    struct stat owner = {0};
    AUTO_CLOSE int volume = open_folder(mount->host_dir, &owner, error);
    AUTO_CLOSE int folder = volume < 0 ? -1 : open_subpath(volume, mount, &owner, error);
    AUTO_CLOSE int tree = folder < 0 ? -1 : graft_cut(folder, access, error);
    if (tree < 0)
        return -error->number;

    /* Without the mapping, a job can still read what everyone may. */
    if (!identity->rootless && idmap_apply(tree, &owner, job_uid, error) < 0 &&
        !(mount->read_only && error->number == EOPNOTSUPP))
        return -error->number;
    return grafts_add(grafts, TAKE_FD(tree), mount->path, access, error);
}

int volume_cut_image(const char *folder, const struct identity *identity, uid_t job_uid, struct error *error)
{
    struct stat owner = {0};
    AUTO_CLOSE int root = open_folder(folder, &owner, error);
    if (root < 0)
        return -error->number;
    if (identity->rootless && owner.st_uid != identity->agent_uid)
        return error_set(error, EACCES, "another user than the worker's has imported it");
    AUTO_CLOSE int tree = graft_cut(root, GRAFT_READ_ONLY, error);
    if (tree < 0 || (!identity->rootless && idmap_apply(tree, &owner, job_uid, error) < 0))
        return -error->number;
    return TAKE_FD(tree);
}
