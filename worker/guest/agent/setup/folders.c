#include "worker/guest/agent/setup/folders.h"

#include "common/base/cleanup.h"
#include "worker/guest/agent/usage/gvisor.h"
#include "worker/guest/agent/usage/usage_sample.h"
#include "worker/guest/channel/launch.h"
#include "worker/guest/confine/confine.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

DEFINE_CLEANUP(FTS *, fts_close)

static int copy_prefix(char prefix[PATH_MAX], const char *path, const char *end, struct error *error)
{
    if (snprintf(prefix, PATH_MAX, "%.*s", (int)(end - path), path) >= PATH_MAX)
        return error_set(error, ENAMETOOLONG, "the path is too long");
    return 0;
}

static int lstat_as_either(const char *path, struct stat *found)
{
    int result = lstat(path, found);
    if (result == 0 || errno != EACCES)
        return result;
    confine_act_as(SANDBOX_UID);
    result = lstat(path, found);
    confine_act_as(0);
    return result;
}

int folders_refuse_links(const char *path, struct error *error)
{
    for (const char *end = path; *end;) {
        char prefix[PATH_MAX];
        end = strchrnul(end + 1, '/');
        if (copy_prefix(prefix, path, end, error) < 0)
            return -error->number;
        struct stat found;
        if (lstat_as_either(prefix, &found) < 0)
            return errno == ENOENT ? 0 : error_errno(error, "cannot look at %s", prefix);
        if (S_ISLNK(found.st_mode))
            return error_set(error, ELOOP, "%s is a symbolic link", prefix);
    }
    return 0;
}

static int open_folder(int root, const char *relative)
{
    const struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                                 .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, root, relative, &how, sizeof how);
    if (fd >= 0 || errno != EACCES)
        return fd;
    confine_act_as(SANDBOX_UID);
    fd = (int)syscall(SYS_openat2, root, relative, &how, sizeof how);
    confine_act_as(0);
    return fd;
}

static int make_folder(int parent, const char *name)
{
    confine_act_as(SANDBOX_UID);
    int made = mkdirat(parent, name, 0755);
    confine_act_as(0);
    if (made < 0 && errno == EACCES && mkdirat(parent, name, 0755) == 0)
        return fchownat(parent, name, SANDBOX_UID, SANDBOX_UID, AT_SYMLINK_NOFOLLOW);
    return made < 0 && errno != EEXIST ? -1 : 0;
}

int folders_open_beneath(int root, const char *relative, struct error *error)
{
    AUTO_CLOSE int folder = open_folder(root, ".");
    for (const char *name = relative; folder >= 0 && *name; name += *name == '/') {
        char prefix[PATH_MAX];
        const char *end = strchrnul(name, '/');
        if (copy_prefix(prefix, relative, end, error) < 0)
            return -error->number;
        AUTO_CLOSE int parent = TAKE_FD(folder);
        folder = open_folder(root, prefix);
        if (folder < 0 && errno == ENOENT && make_folder(parent, prefix + (name - relative)) == 0)
            folder = open_folder(root, prefix);
        name = end;
    }
    if (folder >= 0)
        return TAKE_FD(folder);
    return errno == EXDEV ? error_set(error, EXDEV, "%s leads out of its volume", relative)
                          : error_errno(error, "cannot open %s", relative);
}

int folders_adopt_tmpfs(const char *path, bool for_user, struct error *error)
{
    struct statfs system;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstatfs(fd, &system) < 0)
        return error_errno(error, "cannot open %s", path);
    if (system.f_type != TMPFS_MAGIC)
        return error_set(error, EINVAL, "%s is not the tmpfs that was asked for", path);

    /* runc copies the mode of whatever the image has there. */
    bool is_memory = strcmp(path, "/dev/shm") == 0;
    bool is_shared = is_memory || strcmp(path, AGENT_DISK_DIR) == 0;
    uid_t owner = for_user ? SANDBOX_UID : 0;
    if (fchmod(fd, is_shared ? 01777 : 0755) < 0 || fchown(fd, owner, owner) < 0)
        return error_errno(error, "cannot hand over %s", path);
    if (is_memory)
        return 0;
    if (!disk_add_part(fd))
        return error_set(error, E2BIG, "the disk has too many parts");
    TAKE_FD(fd);
    return 0;
}

void folders_chown_parents(const char *disk, const char *mount)
{
    struct stat top, parent;
    size_t size = strlen(disk);
    if (strncmp(mount, disk, size) != 0 || mount[size] != '/' || lstat(disk, &top) < 0)
        return;
    for (const char *end = mount + size; (end = strchr(end + 1, '/'));) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s", (int)(end - mount), mount);
        if (lstat(path, &parent) == 0 && parent.st_dev == top.st_dev)
            (void)!lchown(path, SANDBOX_UID, SANDBOX_UID);
    }
}

/* The user makes what is missing, so no link in a volume leads anywhere that a job could not write. */
int folders_enter(const char *workdir, struct error *error)
{
    for (const char *end = workdir; *end;) {
        char prefix[PATH_MAX];
        end = strchrnul(end + 1, '/');
        if (copy_prefix(prefix, workdir, end, error) < 0)
            return -error->number;
        confine_act_as(SANDBOX_UID);
        int made = mkdir(prefix, 0755);
        confine_act_as(0);
        if (made < 0 && errno != EEXIST)
            return error_errno(error, "cannot make %s", prefix);
    }
    confine_act_as(SANDBOX_UID);
    int entered = chdir(workdir);
    confine_act_as(0);
    return entered < 0 ? error_errno(error, "user %d cannot enter %s", SANDBOX_UID, workdir) : 0;
}

int folders_replace_file(const char *path, const char *source, struct error *error)
{
    if (folders_refuse_links(path, error) < 0)
        return -error->number;
    AUTO_CLOSE int from = open(source, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int to = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (from < 0 || to < 0 || sendfile(to, from, NULL, INT_MAX) < 0)
        return error_errno(error, "cannot replace %s", path);
    return 0;
}

bool folders_is_among(const char *path, char *const *paths)
{
    for (; *paths; paths++)
        if (strcmp(path, *paths) == 0)
            return true;
    return false;
}

static void chown_folder(const char *path, dev_t image)
{
    struct stat folder;
    if (lstat(path, &folder) < 0 || folder.st_dev != image)
        return;
    if (!(folder.st_mode & S_IWUSR))
        chmod(path, folder.st_mode | S_IWUSR);
    (void)!lchown(path, SANDBOX_UID, SANDBOX_UID);
}

/* A chown copies a file into the container's layer and waits for the disk, so most files are left alone. */
int folders_chown_root(char *const *spared, struct error *error)
{
    struct stat root;
    /* FTS_NOSTAT trusts a folder's count of links, which is wrong on gVisor's overlay. */
    const int options = FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV | (gvisor_is_in_use() ? 0 : FTS_NOSTAT);
    CLEANUP(fts_close_at)
    FTS *walk = fts_open((char *[]){"/", NULL}, options, NULL);
    if (!walk || stat("/", &root) < 0)
        return error_errno(error, "cannot list the root");
    for (FTSENT *entry; (entry = fts_read(walk));) {
        const char *path = entry->fts_path;
        bool is_in_etc = entry->fts_level == 2 && strcmp(entry->fts_parent->fts_name, "etc") == 0;
        if (strcmp(path, AGENT_CODE_DIR) == 0 || folders_is_among(path, spared))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_DP) /* on the way out, since the agent may then no longer enter it */
            chown_folder(path, root.st_dev);
        else if (entry->fts_info != FTS_D && is_in_etc)
            (void)!lchown(path, SANDBOX_UID, SANDBOX_UID); /* what the engine has mounted refuses */
    }
    return 0;
}
