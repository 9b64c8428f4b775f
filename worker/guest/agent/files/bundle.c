/*
 * A session's AGENT_BUNDLE_DIR is a mount that only the agent can change, from before the first job. So
 * nothing on the way to a bundle can be renamed or be a link.
 *
 * On `native` that folder is mounted read-only, since a rootless agent shares the job's uid. This process
 * writes through a copy of the mount that it alone has, and a writable bundle gets a mount of its own.
 * On an engine the agent cannot mount, but is root: what it owns is read-only to the job.
 *
 * A job controls what is in a writable bundle, so there this process acts as the user and follows no link.
 */
#include "worker/guest/agent/files/bundle.h"

#include "common/base/cleanup.h"
#include "worker/guest/agent/files/erase.h"
#include "worker/guest/agent/files/op_io.h"
#include "worker/guest/agent/files/write.h"
#include "worker/guest/channel/launch.h"
#include "worker/guest/confine/confine.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

enum {
    MAX_REMOVAL_TRIES = 16, /* against a process that keeps writing to the bundle */
};

static struct {
    int fd; /* writable */
    dev_t device;
    bool is_mounted_read_only;
} bundle_root;

static int open_bundle_root(void)
{
    struct statfs system;
    struct stat status;
    AUTO_CLOSE int fd = open(AGENT_BUNDLE_DIR, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstatfs(fd, &system) < 0 || fstat(fd, &status) < 0 || system.f_type != TMPFS_MAGIC ||
        status.st_uid != getuid())
        return ERRNO_NO_BUNDLES;
    bundle_root.device = status.st_dev;
    bundle_root.is_mounted_read_only = system.f_flags & ST_RDONLY;
    if (!bundle_root.is_mounted_read_only) {
        bundle_root.fd = TAKE_FD(fd);
        return 0;
    }
    struct mount_attr writable = {.attr_clr = MOUNT_ATTR_RDONLY};
    bundle_root.fd = open_tree(fd, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (bundle_root.fd < 0)
        return errno;
    return mount_setattr(bundle_root.fd, "", AT_EMPTY_PATH, &writable, sizeof writable) < 0 ? errno : 0;
}

static int make_folder(int parent, const char *name)
{
    struct stat status;
    if (mkdirat(parent, name, 0755) < 0 && errno != EEXIST)
        return -1;
    AUTO_CLOSE int fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (S_ISDIR(status.st_mode) && status.st_dev == bundle_root.device)
        return TAKE_FD(fd);
    errno = S_ISDIR(status.st_mode) ? EBUSY : ERRNO_NOT_A_FOLDER;
    return -1;
}

/* Opens the folder that holds `path`, which is normalised, and makes what is missing on the way. */
static int open_parent(int top, char *path, const char **name)
{
    int folder = fcntl(top, F_DUPFD_CLOEXEC, 0);
    for (char *slash; folder >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        AUTO_CLOSE int parent = folder;
        *slash = '\0';
        folder = make_folder(parent, path);
        *slash = '/';
    }
    *name = path;
    return folder;
}

static const char *mount_point_of(const char *bundle, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, AGENT_BUNDLE_DIR "/%s", bundle);
    return path;
}

static int mount_writable(const char *bundle)
{
    const char *path = mount_point_of(bundle, (char[PATH_MAX]){0});
    if (!bundle_root.is_mounted_read_only)
        return 0;
    if (mount(path, path, NULL, MS_BIND, NULL) < 0)
        return errno;
    return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_NOSUID | MS_NODEV, NULL) < 0 ? errno : 0;
}

static void remove_empty_parents(char *bundle)
{
    for (char *slash; (slash = strrchr(bundle, '/'));) {
        *slash = '\0';
        unlinkat(bundle_root.fd, bundle, AT_REMOVEDIR);
    }
}

static int add_main(char **arguments)
{
    const char *name;
    AUTO_CLOSE int parent = open_parent(bundle_root.fd, arguments[0], &name);
    int failure = parent < 0 || mkdirat(parent, name, 0755) < 0 ? errno : 0;
    if (!failure && *arguments[1]) {
        /* The agent cannot give a folder away. */
        failure = fchmodat(parent, name, ACCESSPERMS, 0) < 0 ? errno : mount_writable(arguments[0]);
        if (failure)
            unlinkat(parent, name, AT_REMOVEDIR);
    }
    if (failure)
        remove_empty_parents(arguments[0]);
    return failure;
}

/* The user is not the owner, so everyone gets what the owner would have, but for writing. */
static int64_t read_only_mode(int64_t mode)
{
    int64_t owners = (mode & S_IRWXU) | S_IRUSR, shared = owners & ~S_IWUSR;
    return mode == FILE_MODE_KEEP ? mode : owners | shared >> 3 | shared >> 6;
}

static int put_main(char **arguments)
{
    bool is_writable = *arguments[1];
    int64_t mode = file_op_number(arguments[3], FILE_MODE_KEEP);
    AUTO_CLOSE int bundle = openat(bundle_root.fd, arguments[0], O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (bundle < 0)
        return errno;
    if (is_writable)
        confine_act_as(SANDBOX_UID);
    const char *name;
    AUTO_CLOSE int parent = open_parent(bundle, arguments[2], &name);
    if (parent < 0)
        return errno;
    return file_write_replace(parent, name, is_writable ? mode : read_only_mode(mode),
                              file_op_number(arguments[4], 0));
}

static int erase_bundle(const char *bundle, bool is_writable)
{
    confine_act_as(is_writable ? SANDBOX_UID : getuid());
    int failure = file_erase_contents(bundle_root.fd, bundle);
    confine_act_as(getuid());
    return failure || unlinkat(bundle_root.fd, bundle, AT_REMOVEDIR) == 0 ? failure : errno;
}

static int remove_main(char **arguments)
{
    char *bundle = arguments[0];
    bool is_writable = *arguments[1];
    if (is_writable && bundle_root.is_mounted_read_only)
        umount2(mount_point_of(bundle, (char[PATH_MAX]){0}), MNT_DETACH);

    int failure = ENOTEMPTY;
    for (int tries = 0; failure && failure != ENOENT && tries < MAX_REMOVAL_TRIES; tries++)
        failure = erase_bundle(bundle, is_writable);
    if (!failure || failure == ENOENT) {
        remove_empty_parents(bundle);
        return 0;
    }
    if (is_writable)
        mount_writable(bundle);
    return failure == ENOTEMPTY ? EBUSY : failure;
}

int bundle_main(char **arguments)
{
    static const struct file_verb verbs[] = {
        {BUNDLE_ADD, 2, add_main},
        {BUNDLE_PUT, 5, put_main},
        {BUNDLE_REMOVE, 2, remove_main},
        {0},
    };
    int failure = open_bundle_root();
    return failure ? failure : file_op_dispatch(verbs, arguments);
}

static bool is_owned_by_agent(const struct stat *status)
{
    struct stat top;
    struct statfs system;
    return status->st_uid == 0 && !(status->st_mode & S_IWOTH) && lstat(AGENT_BUNDLE_DIR, &top) == 0 &&
           top.st_dev == status->st_dev && statfs(AGENT_BUNDLE_DIR, &system) == 0 &&
           system.f_type == TMPFS_MAGIC;
}

bool bundle_is_read_only(char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && is_owned_by_agent(&status))
        return true;
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        if (stat(path, &status) == 0)
            return is_owned_by_agent(&status);
    }
    return false;
}
