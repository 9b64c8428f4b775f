#include "worker/runtime/native/rootfs/volume.h"

#include "common/alloc/alloc.h"
#include "common/linux/beneath.h"
#include "common/linux/kernel_file.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Other users' ids stay as they are, since nobody may write to a file whose owner a mount leaves out. */
static int write_map(int process, const char *name, unsigned owner, unsigned job, struct error *error)
{
    AUTO_BUFFER struct buffer map = {0};
    buffer_printf(&map, "%u %u 1\n", owner, job);
    if (owner > 0 && owner < job)
        buffer_printf(&map, "0 0 %u\n", owner);
    if (owner + 1 < job)
        buffer_printf(&map, "%u %u %u\n", owner + 1, owner + 1, job - owner - 1);
    alloc_require(!map.failed);
    return kernel_file_write(process, name, error, "%s", map.data);
}

static int open_mapped(pid_t pid, const struct stat *owner, uid_t job_uid, struct error *error)
{
    AUTO_FREE char *path = alloc_printf("/proc/%d", pid);
    AUTO_CLOSE int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (write_map(process, "uid_map", owner->st_uid, job_uid, error) < 0 ||
        write_map(process, "gid_map", owner->st_gid, job_uid, error) < 0)
        return -error->number;
    int fd = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_errno(error, "cannot open a user namespace") : fd;
}

/* The kernel takes a mapping only as a user namespace, and makes one only for a process. */
static int make_mapping(const struct stat *owner, uid_t job_uid, struct error *error)
{
    pid_t parent = getpid();
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (child < 0)
        return error_errno(error, "cannot make a user namespace");
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
            pause();
        _exit(EXIT_SUCCESS);
    }
    int fd = open_mapped(child, owner, job_uid, error);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return fd;
}

/*
 * A root worker's sandbox has a uid that owns nothing. Through the detached mount `tree`, this makes the
 * files of `owner` appear as `job_uid`'s, and the other way round. EOPNOTSUPP if the file system cannot.
 */
static int idmap_apply(int tree, const struct stat *owner, uid_t job_uid, struct error *error)
{
    AUTO_CLOSE int mapping = make_mapping(owner, job_uid, error);
    if (mapping < 0)
        return -error->number;
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)mapping};
    if (mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof change) == 0)
        return 0;
    if (errno != EINVAL && errno != EPERM)
        return error_errno(error, "cannot map its owner to the sandbox's user");
    return error_set(error, EOPNOTSUPP,
                     "its file system has no idmapped mounts, which a worker run as root needs; "
                     "use ext4, XFS or Btrfs, or run the worker as the folder's owner");
}

static int open_folder(const char *path, struct stat *owner, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, owner) < 0)
        return error_errno(error, "cannot open its folder");
    return TAKE_FD(fd);
}

/* The descriptor is mounted, and never the path, so that no later rename can redirect the mount. */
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

int volume_add(struct detached_mounts *mounts, const struct mount_spec *mount,
               const struct identity *identity, uid_t job_uid, struct error *error)
{
    enum mount_access access = mount->read_only ? ACCESS_READ_ONLY : ACCESS_WRITABLE;
    struct stat owner = {0};
    AUTO_CLOSE int volume = open_folder(mount->host_dir, &owner, error);
    AUTO_CLOSE int folder = volume < 0 ? -1 : open_subpath(volume, mount, &owner, error);
    AUTO_CLOSE int tree = folder < 0 ? -1 : detached_mount_copy(folder, access, error);
    if (tree < 0)
        return -error->number;

    /* Without the mapping, a job can still read what everyone may. */
    if (!identity->rootless && idmap_apply(tree, &owner, job_uid, error) < 0 &&
        !(mount->read_only && error->number == EOPNOTSUPP))
        return -error->number;
    return detached_mounts_add(mounts, TAKE_FD(tree), mount->path, access, error);
}

int volume_copy_image(const char *folder, const struct identity *identity, uid_t job_uid, struct error *error)
{
    struct stat owner = {0};
    AUTO_CLOSE int root = open_folder(folder, &owner, error);
    if (root < 0)
        return -error->number;
    if (identity->rootless && owner.st_uid != identity->agent_uid)
        return error_set(error, EACCES, "another user than the worker's has imported it");
    AUTO_CLOSE int tree = detached_mount_copy(root, ACCESS_READ_ONLY, error);
    if (tree < 0 || (!identity->rootless && idmap_apply(tree, &owner, job_uid, error) < 0))
        return -error->number;
    return TAKE_FD(tree);
}
