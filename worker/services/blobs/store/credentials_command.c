#include "worker/services/blobs/store/credentials_command.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

enum {
    CHECK_EVERY_MS = 20,
    READ_BYTES = 4096,
};

/* A session of its own lets one signal end the command with its children, and keeps it off any terminal. */
static int spawn_shell(const char *command, int output, pid_t *pid, struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    alloc_require(!posix_spawn_file_actions_init(&actions) && !posix_spawnattr_init(&attributes) &&
                  !posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) &&
                  !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0) &&
                  !posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO) &&
                  !posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1));
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
    char *const arguments[] = {"sh", "-c", (char *)command, NULL};
    int number = posix_spawn(pid, "/bin/sh", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return number ? error_set(error, number, "cannot start /bin/sh: %s", strerror(number)) : 0;
}

/* Reads what has arrived, and closes the pipe at its end. */
static int read_output(int *fd, struct buffer *output, struct error *error)
{
    for (char block[READ_BYTES]; *fd >= 0;) {
        ssize_t got = read(*fd, block, sizeof block);
        if (got < 0)
            break;
        if (got == 0)
            close_at(fd);
        buffer_append(output, block, (size_t)got);
        alloc_require(!output->failed);
        if (output->size > MAX_CREDENTIALS_BYTES)
            return error_set(error, EFBIG, "it printed more than %d bytes", MAX_CREDENTIALS_BYTES);
    }
    return 0;
}

/* The end of the output is no sign of the exit: the command may leave an agent behind that holds the pipe. */
static int await_exit(pid_t pid, int *fd, int timeout_ms, const atomic_bool *stop, struct buffer *output,
                      struct error *error)
{
    for (double deadline = clock_monotonic_ms() + timeout_ms; !*stop && clock_monotonic_ms() < deadline;) {
        poll(&(struct pollfd){.fd = *fd, .events = POLLIN}, 1, CHECK_EVERY_MS);
        siginfo_t info = {0};
        bool has_exited =
            waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid != 0;
        int status = read_output(fd, output, error);
        if (status < 0 || has_exited)
            return status;
    }
    return error_set(error, ETIMEDOUT, "it did not end within %g s", timeout_ms / 1e3);
}

int credentials_command_run(const char *command, int timeout_ms, const atomic_bool *stop,
                            struct buffer *output, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    AUTO_CLOSE int reading = ends[0], writing = ends[1];
    fcntl(reading, F_SETFL, O_NONBLOCK);
    pid_t pid;
    if (spawn_shell(command, writing, &pid, error) < 0)
        return -error->number;
    close_at(&writing);

    int outcome = await_exit(pid, &reading, timeout_ms, stop, output, error), status = 0;
    if (outcome < 0)
        kill(-pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (outcome < 0 || status == 0)
        return outcome;
    return WIFEXITED(status) ? error_set(error, EIO, "it exited with %d", WEXITSTATUS(status))
                             : error_set(error, EIO, "it was ended by signal %d", WTERMSIG(status));
}
