#include "worker/runtime/native/rootfs/idmap.h"

#include "common/alloc/alloc.h"
#include "common/linux/kernel_file.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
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

int idmap_apply(int tree, const struct stat *owner, uid_t job_uid, struct error *error)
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
