#include "common/linux/mounts.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

int make_folders(const char *path, struct error *error)
{
    if (mkdir(path, 0755) == 0 || errno == EEXIST)
        return 0;
    const char *slash = strrchr(path, '/');
    if (errno == ENOENT && slash && slash != path) {
        AUTO_FREE char *parent = alloc_copy(path, (size_t)(slash - path));
        if (make_folders(parent, error) < 0)
            return -error->number;
        if (mkdir(path, 0755) == 0)
            return 0;
    }
    return error_errno(error, "cannot make %s", path);
}

int make_owned_folder(const char *path, mode_t mode, uid_t owner, struct error *error)
{
    if (mkdir(path, mode) < 0 || chown(path, owner, owner) < 0)
        return errno == EEXIST ? 0 : error_errno(error, "cannot make %s", path);
    return 0;
}

int make_file(const char *path, mode_t mode, struct slice content, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 || write(fd, content.data, content.size) != (ssize_t)content.size)
        return error_errno(error, "cannot write %s", path);
    return 0;
}

int make_link(const char *path, const char *target, struct error *error)
{
    return symlink(target, path) < 0 ? error_errno(error, "cannot make the link %s", path) : 0;
}

int enter_folder(const char *path, struct error *error)
{
    return chdir(path) < 0 ? error_errno(error, "cannot enter %s", path) : 0;
}

int mount_tmpfs(const char *path, const char *options, struct error *error)
{
    if (mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0)
        return error_errno(error, "cannot mount a tmpfs on %s", path);
    return 0;
}

int mount_bind(const char *source, const char *path, struct error *error)
{
    if (mount(source, path, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(error, "cannot mount %s on %s", source, path);
    return 0;
}

unsigned long mount_locked_flags(const char *path)
{
    static const unsigned long pairs[][2] = {
        {ST_NODEV, MS_NODEV},           {ST_NOEXEC, MS_NOEXEC},     {ST_NOATIME, MS_NOATIME},
        {ST_NODIRATIME, MS_NODIRATIME}, {ST_RELATIME, MS_RELATIME},
    };
    struct statvfs status;
    if (statvfs(path, &status) < 0)
        return 0;
    unsigned long flags = status.f_flag & (ST_NOATIME | ST_RELATIME) ? 0 : MS_STRICTATIME;
    for (size_t i = 0; i < LENGTH_OF(pairs); i++)
        if (status.f_flag & pairs[i][0])
            flags |= pairs[i][1];
    return flags;
}

int mount_read_only(const char *path, unsigned long more_flags, struct error *error)
{
    unsigned long flags =
        MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | mount_locked_flags(path) | more_flags;
    return mount(NULL, path, NULL, flags, NULL) < 0 ? error_errno(error, "cannot make %s read-only", path)
                                                    : 0;
}

int mount_pivot_here(struct error *error)
{
    /* This stacks the old root on the new one, so it needs no folder to be put in (see pivot_root(2)). */
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(error, "cannot change the root");
    return 0;
}
