#include "worker/guest/agent/files/operations.h"

#include "common/base/cleanup.h"
#include "common/linux/path.h"
#include "worker/guest/agent/files/archive.h"
#include "worker/guest/agent/files/bundle.h"
#include "worker/guest/agent/files/erase.h"
#include "worker/guest/agent/files/op_io.h"
#include "worker/guest/agent/files/path.h"
#include "worker/guest/agent/files/read.h"
#include "worker/guest/agent/files/write.h"

#include <fcntl.h>
#include <stdio.h>

static int stat_main(char **arguments)
{
    struct stat status;
    if (fstatat(AT_FDCWD, arguments[0], &status, *arguments[1] ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return errno;
    file_op_send_entry(AT_FDCWD, arguments[0], &status);
    return 0;
}

static int mkdir_main(char **arguments)
{
    char *path = arguments[0];
    if (*arguments[1] && file_path_make_parents(path) < 0)
        return errno;
    if (mkdir(path, *arguments[3] ? 0700 : 0755) == 0)
        return *arguments[3] && chmod(path, (mode_t)file_op_number(arguments[3], 0)) < 0 ? errno : 0;
    int failure = errno;
    struct stat status;
    return failure == EEXIST && *arguments[2] && stat(path, &status) == 0 && S_ISDIR(status.st_mode)
               ? 0
               : failure;
}

static int chmod_main(char **arguments)
{
    return chmod(arguments[0], (mode_t)file_op_number(arguments[1], 0)) < 0 ? errno : 0;
}

static int link_main(char **arguments)
{
    const char *name;
    char temporary[FILE_TEMP_NAME_SIZE];
    AUTO_CLOSE int parent =
        file_path_make_parents(arguments[0]) < 0 ? -1 : file_path_open_parent(arguments[0], &name);
    if (parent < 0 || symlinkat(arguments[1], parent, file_path_temp_name(temporary)) < 0)
        return errno;
    int failure = renameat(parent, temporary, parent, name) < 0 ? errno : 0;
    if (failure)
        unlinkat(parent, temporary, 0);
    return failure;
}

static int move_main(char **arguments)
{
    struct stat status;
    if (lstat(arguments[0], &status) < 0)
        return errno;
    if (file_path_make_parents(arguments[1]) == 0 && rename(arguments[0], arguments[1]) == 0)
        return 0;
    int failure = errno;
    return failure == EACCES && bundle_is_read_only(arguments[1]) ? EROFS : failure;
}

static int remove_path(char *path, bool is_recursive)
{
    const char *name;
    struct stat status;
    AUTO_CLOSE int parent = file_path_open_parent(path, &name);
    if (parent >= 0 && (!*name || path_is_dots(name)))
        return EINVAL;
    /* A read-only file system refuses before it looks whether the name is there. */
    if (parent < 0 || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno;
    if (is_recursive)
        return file_erase(parent, name);
    return unlinkat(parent, name, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0) < 0 ? errno : 0;
}

static int remove_main(char **arguments)
{
    return remove_path(arguments[0], *arguments[1]);
}

static int reset_main(char **arguments)
{
    int failure = remove_path(arguments[0], true);
    if (failure && failure != ENOENT)
        return failure;
    return mkdir(arguments[0], 0755) < 0 ? errno : 0;
}

static int remove_unchanged_main(char **arguments)
{
    struct stat status;
    if (lstat(arguments[0], &status) < 0)
        return errno;
    struct file_metadata now = file_op_metadata(&status);
    if (now.inode != file_op_number(arguments[1], 0) || now.size != file_op_number(arguments[2], 0) ||
        now.changed_ns != file_op_number(arguments[3], 0))
        return ERRNO_CHANGED;
    return unlink(arguments[0]) < 0 ? errno : 0;
}

static const struct file_verb reading_verbs[] = {
    {FILE_READ, 5, file_read_main},
    {FILE_STAT, 2, stat_main},
    {FILE_LIST, 3, file_list_main},
    {FILE_PACK, 1, archive_pack_main},
    {0},
};

static const struct file_verb writing_verbs[] = {
    {FILE_REPLACE, 3, file_write_replace_main},
    {FILE_PATCH, 4, file_write_patch_main},
    {FILE_MKDIR, 4, mkdir_main},
    {FILE_CHMOD, 2, chmod_main},
    {FILE_REMOVE, 2, remove_main},
    {FILE_LINK, 2, link_main},
    {FILE_MOVE, 2, move_main},
    {FILE_RESET, 1, reset_main},
    {FILE_REMOVE_UNCHANGED, 4, remove_unchanged_main},
    {FILE_UNPACK, 2, archive_unpack_main},
    {0},
};

int file_op_main(char **arguments)
{
    int failure = file_op_dispatch(reading_verbs, arguments);
    if (failure != ENOSYS)
        return failure;
    failure = file_op_dispatch(writing_verbs, arguments);
    return (failure == EACCES || failure == EPERM) && bundle_is_read_only(arguments[1]) ? EROFS : failure;
}
