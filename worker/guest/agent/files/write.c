#include "worker/guest/agent/files/write.h"

#include "common/base/cleanup.h"
#include "common/base/temp_file.h"
#include "worker/guest/agent/files/op_io.h"
#include "worker/guest/agent/files/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

/* Input that ends early was cut short, and must not pass for the file. */
static int fill(int fd, int64_t size)
{
    char bytes[FILE_CHUNK_BYTES];
    while (size > 0) {
        ssize_t got = read(STDIN_FILENO, bytes, (size_t)MIN(size, FILE_CHUNK_BYTES));
        if (got <= 0)
            return EIO;
        size -= got;
        if (temp_file_write(fd, (struct slice){bytes, (size_t)got}) < 0)
            return errno;
    }
    return 0;
}

static int fill_temporary(int fd, int64_t mode, int64_t size)
{
    int failure = fill(fd, size);
    return failure || fchmod(fd, (mode_t)mode) == 0 ? failure : errno;
}

/* With O_TMPFILE the file has no name until it is whole, so a kill leaves nothing behind. */
static int write_temporary(int folder, const char *temporary, int64_t mode, int64_t size)
{
    AUTO_CLOSE int fd = openat(folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (fd < 0) {
        fd = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        return fd < 0 ? errno : fill_temporary(fd, mode, size);
    }
    int failure = fill_temporary(fd, mode, size);
    const char *nameless = FD_PATH(fd);
    return failure || linkat(AT_FDCWD, nameless, folder, temporary, AT_SYMLINK_FOLLOW) == 0 ? failure : errno;
}

int file_write_replace(int folder, const char *name, int64_t mode, int64_t size)
{
    struct stat old = {0};
    if (fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT)
        return errno;
    if (S_ISDIR(old.st_mode))
        return EISDIR;
    if (mode == FILE_MODE_KEEP)
        mode = S_ISREG(old.st_mode) ? old.st_mode & ACCESSPERMS : FILE_DEFAULT_MODE;

    char temporary[FILE_TEMP_NAME_SIZE];
    int failure = write_temporary(folder, file_path_temp_name(temporary), mode, size);
    if (!failure && renameat(folder, temporary, folder, name) < 0)
        failure = errno;
    if (failure)
        unlinkat(folder, temporary, 0);
    return failure;
}

static int make_parents(char *path)
{
    if (!*basename(path))
        return EISDIR;
    return file_path_make_parents(path) < 0 ? errno : 0;
}

static void send_size(int64_t size)
{
    file_op_send(&(struct file_metadata){.size = size}, sizeof(struct file_metadata));
}

int file_write_replace_main(char **arguments)
{
    int failure = make_parents(arguments[0]);
    if (failure)
        return failure;
    const char *name;
    int64_t size = file_op_number(arguments[2], 0);
    AUTO_CLOSE int folder = file_path_open_parent(arguments[0], &name);
    if (folder < 0)
        return errno;
    failure = file_write_replace(folder, name, file_op_number(arguments[1], FILE_MODE_KEEP), size);
    if (!failure)
        send_size(size);
    return failure;
}

static int patch(int fd, int64_t mode, int64_t size, int64_t offset)
{
    struct stat before, after = {0};
    if (fstat(fd, &before) < 0)
        return errno;
    if (offset > INT64_MAX - size || (offset >= 0 && lseek(fd, offset, SEEK_SET) < 0))
        return EFBIG;
    int failure = fill(fd, size);
    if (!failure && ((mode != FILE_MODE_KEEP && fchmod(fd, (mode_t)mode) < 0) || fstat(fd, &after) < 0))
        failure = errno;
    if (failure) /* so that the same append can be sent again */
        (void)!ftruncate(fd, before.st_size);
    else
        send_size(after.st_size);
    return failure;
}

int file_write_patch_main(char **arguments)
{
    char *path = arguments[0];
    int failure = make_parents(path);
    if (failure)
        return failure;
    int64_t offset = file_op_number(arguments[3], -1);
    int flags = O_WRONLY | (offset < 0 ? O_APPEND : 0);
    AUTO_CLOSE int fd = open(path, flags | O_CREAT | O_EXCL | O_CLOEXEC, FILE_DEFAULT_MODE);
    bool is_new = fd >= 0;
    if (!is_new && (errno != EEXIST || (fd = file_path_open_regular(path, flags, true)) < 0))
        return errno;

    failure =
        patch(fd, file_op_number(arguments[1], FILE_MODE_KEEP), file_op_number(arguments[2], 0), offset);
    if (failure && is_new)
        unlink(path);
    return failure;
}
