#include "worker/guest/agent/files/collect.h"

#include "worker/guest/agent/files/glob_walk.h"
#include "worker/guest/agent/files/read.h"
#include "worker/guest/channel/frame.h"
#include "worker/guest/channel/messages.h"

#include <search.h>
#include <sys/uio.h>

static void emit(enum frame_type type, const char *payload, size_t size)
{
    struct frame_header header = {.size = (uint32_t)size, .type = type};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)payload, size}};
    if (writev(STDOUT_FILENO, parts, LENGTH_OF(parts)) != (ssize_t)(sizeof header + size))
        _exit(EIO);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool is_first_match(void **seen, const char *path)
{
    if (tfind(path, seen, compare_paths))
        return false;
    char *copy = strdup(path);
    if (!copy || !tsearch(copy, seen, compare_paths))
        _exit(ENOMEM);
    return true; /* NOLINT(clang-analyzer-unix.Malloc): the tree has the copy */
}

static void send_file(void *seen, const char *path)
{
    if (!is_first_match(seen, path))
        return;
    AUTO_CLOSE int fd = file_read_open(path, true);
    if (fd < 0)
        return;

    emit(FRAME_FILE_PATH, path, strlen(path));
    char bytes[FRAME_MAX_PAYLOAD];
    for (ssize_t got; (got = read(fd, bytes, sizeof bytes)) > 0;)
        emit(FRAME_FILE_DATA, bytes, (size_t)got);
    emit(FRAME_FILE_END, NULL, 0);
}

int collect_main(char **globs)
{
    void *seen = NULL;
    for (; *globs; globs++)
        glob_walk(*globs, send_file, &seen);
    tdestroy(seen, free);
    return 0;
}
