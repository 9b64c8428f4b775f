#include "worker/guest/agent/files/write.h"

#include "common/base/cleanup.h"
#include "common/base/temp_file.h"
#include "worker/guest/agent/files/path.h"
#include "worker/guest/agent/files/wire.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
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

static int finish_draft(int fd, int64_t mode, int64_t size)
{
    int failure = fill(fd, size);
    return failure || fchmod(fd, (mode_t)mode) == 0 ? failure : errno;
}

/* Where the file system can, the draft has no name until it is whole, so being killed leaves nothing. */
static int write_draft(int folder, const char *draft, int64_t mode, int64_t size)
{
    AUTO_CLOSE int fd = openat(folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (fd < 0) {
        fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        return fd < 0 ? errno : finish_draft(fd, mode, size);
    }
    int failure = finish_draft(fd, mode, size);
    const char *nameless = FD_PATH(fd);
    return failure || linkat(AT_FDCWD, nameless, folder, draft, AT_SYMLINK_FOLLOW) == 0 ? failure : errno;
}

int file_store_replace(int folder, const char *name, int64_t mode, int64_t size)
{
    struct stat old = {0};
    if (fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT)
        return errno;
    if (S_ISDIR(old.st_mode))
        return EISDIR;
    if (mode == FILE_MODE_AS_IT_IS)
        mode = S_ISREG(old.st_mode) ? old.st_mode & ACCESSPERMS : FILE_DEFAULT_MODE;

    char draft[FILE_SPARE_NAME_SIZE];
    int failure = write_draft(folder, file_path_spare_name(draft), mode, size);
    if (!failure && renameat(folder, draft, folder, name) < 0)
        failure = errno;
    if (failure)
        unlinkat(folder, draft, 0);
    return failure;
}

static int make_way(char *path)
{
    if (!*basename(path))
        return EISDIR;
    return file_path_make_parents(path) < 0 ? errno : 0;
}

static void send_size(int64_t size)
{
    file_wire_send(&(struct file_facts){.size = size}, sizeof(struct file_facts));
}

int file_store_replace_main(char **arguments)
{
    int failure = make_way(arguments[0]);
    if (failure)
        return failure;
    const char *name;
    int64_t size = file_wire_number(arguments[2], 0);
    AUTO_CLOSE int folder = file_path_open_parent(arguments[0], &name);
    if (folder < 0)
        return errno;
    failure = file_store_replace(folder, name, file_wire_number(arguments[1], FILE_MODE_AS_IT_IS), size);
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
    if (!failure && ((mode != FILE_MODE_AS_IT_IS && fchmod(fd, (mode_t)mode) < 0) || fstat(fd, &after) < 0))
        failure = errno;
    if (failure) /* so that the same append can be sent again */
        (void)!ftruncate(fd, before.st_size);
    else
        send_size(after.st_size);
    return failure;
}

int file_store_patch_main(char **arguments)
{
    char *path = arguments[0];
    int failure = make_way(path);
    if (failure)
        return failure;
    int64_t offset = file_wire_number(arguments[3], -1);
    int flags = O_WRONLY | (offset < 0 ? O_APPEND : 0);
    AUTO_CLOSE int fd = open(path, flags | O_CREAT | O_EXCL | O_CLOEXEC, FILE_DEFAULT_MODE);
    bool is_new = fd >= 0;
    if (!is_new && (errno != EEXIST || (fd = file_path_open_regular(path, flags, true)) < 0))
        return errno;

    failure = patch(fd, file_wire_number(arguments[1], FILE_MODE_AS_IT_IS), file_wire_number(arguments[2], 0),
                    offset);
    if (failure && is_new)
        unlink(path);
    return failure;
}
