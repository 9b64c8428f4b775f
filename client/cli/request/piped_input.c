#include "client/cli/request/piped_input.h"

#include "client/cli/request/outcome.h"
#include "common/alloc/alloc.h"

#include <dirent.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    GRACE_MS = 1000,
    READ_STEP = 65536,
    MAX_WRITE_BYTES = 256 << 10,
    MAX_UNREAD_BYTES = 1 << 20,
};

DEFINE_CLEANUP(DIR *, closedir)

static bool wait_for_input(int fd, int timeout_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms)) > 0;
}

/*
 * A shell closes both ends of a pipeline's pipe once it has started the commands. A parent that still holds
 * an end has merely passed on its own stdin, or keeps a pipe to every child as many languages' libraries do.
 */
static bool is_from_pipeline(const struct stat *input)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", (int)getppid());
    CLEANUP(closedir_at) DIR *descriptors = S_ISFIFO(input->st_mode) ? opendir(path) : NULL;
    if (!descriptors)
        return false;
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        struct stat held;
        if (fstatat(dirfd(descriptors), entry->d_name, &held, 0) == 0 && held.st_dev == input->st_dev &&
            held.st_ino == input->st_ino)
            return false;
    }
    return true;
}

enum piped_input_use piped_input_choose(enum stdin_mode mode)
{
    struct stat input;
    if (mode == STDIN_ALWAYS)
        return PIPED_INPUT_WHOLE;
    if (mode == STDIN_NEVER || isatty(STDIN_FILENO) || fstat(STDIN_FILENO, &input) < 0)
        return PIPED_INPUT_UNUSED;
    return wait_for_input(STDIN_FILENO, GRACE_MS) || is_from_pipeline(&input) ? PIPED_INPUT_WHOLE
                                                                              : PIPED_INPUT_LATE;
}

bool piped_input_is_ready(void)
{
    return wait_for_input(STDIN_FILENO, 0);
}

bool piped_input_read_available(const struct settings *settings, struct buffer *input)
{
    size_t most = (size_t)MIN(MAX_WRITE_BYTES, settings->max_record_bytes / 2);
    while (input->size < most && piped_input_is_ready()) {
        size_t room = most - input->size;
        ssize_t got = read(STDIN_FILENO, alloc_checked(buffer_reserve(input, room)), room);
        if (got <= 0)
            return got < 0 && (errno == EINTR || errno == EAGAIN);
        buffer_resize(input, input->size + (size_t)got);
    }
    return true;
}

bool piped_input_is_backed_up(const sandq_result *answer)
{
    AUTO_JSON json_t *data = outcome_data(answer);
    return json_number_at(data, "pending_bytes") > MAX_UNREAD_BYTES;
}

int piped_input_read(int fd, size_t max_size, struct buffer *input, struct error *error)
{
    while (input->size <= max_size) {
        char *end = buffer_reserve(input, READ_STEP);
        if (!end)
            return error_no_memory(error);
        wait_for_input(fd, -1); /* the parent may have left `fd` non-blocking */
        ssize_t got = read(fd, end, READ_STEP);
        /* nohup(1) leaves a stdin that is open for writing only. */
        if (got == 0 || (got < 0 && errno == EBADF))
            return 0;
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            return error_errno(error, "cannot read");
        buffer_resize(input, input->size + (size_t)(got > 0 ? got : 0));
    }
    return 0;
}
