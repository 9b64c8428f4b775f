#include "worker/guest/confine/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_EXECUTE = 126, /* as shells have it */
    EXIT_NOT_FOUND = 127,
};

void child_fail(int failure_fd, enum end_reason end_reason)
{
    const struct spawn_failure failure = {end_reason, errno};
    (void)!write(failure_fd, &failure, sizeof failure);
    _exit(EXIT_CANNOT_EXECUTE);
}

/* The other descriptors are closed now, since a file operation or a warm job never calls exec. */
int child_keep_only(const int fds[CHILD_FD_COUNT])
{
    for (int i = 0; i < CHILD_FD_COUNT; i++) {
        if (fds[i] < 0)
            close(i);
        else if (dup3(fds[i], i, i == FAILURE_FD ? O_CLOEXEC : 0) < 0)
            return -1;
    }
    return close_range(CHILD_FD_COUNT, INT_MAX, 0); /* gVisor refuses a higher number */
}

int child_execute(char **arguments)
{
    execvp(arguments[0], arguments);
    int number = errno;
    bool missing = number == ENOENT || number == ENOTDIR;
    dprintf(STDERR_FILENO, "%s: %s\n", arguments[0], missing ? "not found" : strerror(number));
    /* This lets the worker tell a missing toolchain from a program that exits with 127. */
    if (missing)
        (void)!write(FAILURE_FD, &(struct spawn_failure){END_EXITED, ENOENT}, sizeof(struct spawn_failure));
    return missing ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}
