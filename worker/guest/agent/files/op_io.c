#include "worker/guest/agent/files/op_io.h"

#include "common/base/temp_file.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

int file_op_dispatch(const struct file_verb *verbs, char **arguments)
{
    size_t count = 0;
    while (arguments[count + 1])
        count++;
    for (; verbs->name; verbs++)
        if (strcmp(verbs->name, arguments[0]) == 0 && verbs->argument_count == count)
            return verbs->run(arguments + 1);
    return ENOSYS;
}

int64_t file_op_number(const char *argument, int64_t otherwise)
{
    return *argument ? strtoll(argument, NULL, 10) : otherwise;
}

struct file_metadata file_op_metadata(const struct stat *status)
{
    int64_t second = MAX(0, MIN(status->st_mtim.tv_sec, FILE_LAST_MS / 1000));
    return (struct file_metadata){
        .size = status->st_size,
        .modified_ms = second * 1000 + status->st_mtim.tv_nsec / 1000000,
        .inode = (int64_t)status->st_ino,
        .changed_ns = (int64_t)((uint64_t)status->st_ctim.tv_sec * 1000000000) + status->st_ctim.tv_nsec,
        .mode = status->st_mode,
    };
}

void file_op_send(const void *data, size_t size)
{
    if (temp_file_write(STDOUT_FILENO, (struct slice){data, size}) < 0)
        _exit(EIO);
}

void file_op_send_entry(int folder, const char *name, const struct stat *status)
{
    struct {
        struct file_metadata metadata;
        char strings[2 * PATH_MAX];
    } entry;
    entry.metadata = file_op_metadata(status);
    char *target = mempcpy(entry.strings, name, strnlen(name, PATH_MAX - 1));
    *target++ = '\0';
    ssize_t size = S_ISLNK(status->st_mode) ? readlinkat(folder, name, target, PATH_MAX - 1) : 0;
    char *end = target + MAX(size, 0);
    *end++ = '\0';
    file_op_send(&entry, (size_t)(end - (char *)&entry));
}
