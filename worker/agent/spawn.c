#include "worker/agent/spawn.h"

#include "common/base/cleanup.h"
#include "worker/agent/collect.h"
#include "worker/agent/confine.h"
#include "worker/agent/reset_folder.h"
#include "worker/agent/write_file.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    FAILURE_FD = 3,
    PIPE_COUNT, /* the child's descriptors, by number */
};

enum {
    EXIT_CANNOT_EXECUTE = 126, /* as shells have it */
    EXIT_NOT_FOUND = 127,
};

struct pipes {
    int ours[PIPE_COUNT];
    int theirs[PIPE_COUNT];
};

static int execute(char **arguments)
{
    execvp(arguments[0], arguments);
    int number = errno;
    bool missing = number == ENOENT || number == ENOTDIR;
    dprintf(STDERR_FILENO, "%s: %s\n", arguments[0], missing ? "not found" : strerror(number));
    /* So that the worker can tell a missing toolchain from a program that exits with 127. */
    if (missing)
        (void)!write(FAILURE_FD, &(struct spawn_failure){VERDICT_EXITED, ENOENT},
                     sizeof(struct spawn_failure));
    return missing ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

/* Each returns the exit code. */
static int (*const task_mains[TASK_KIND_COUNT])(char **arguments) = {
    [TASK_PROGRAM] = execute,
    [TASK_WRITE_FILE] = write_file_main,
    [TASK_COLLECT] = collect_main,
    [TASK_RESET_FOLDER] = reset_folder_main,
};

static void pipes_close(struct pipes *pipes)
{
    for (int i = 0; i < PIPE_COUNT; i++) {
        close_at(&pipes->ours[i]);
        close_at(&pipes->theirs[i]);
    }
}

static int pipes_open(struct pipes *pipes)
{
    for (int i = 0; i < PIPE_COUNT; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -errno;
        pipes->ours[i] = ends[i == STDIN_FILENO];
        pipes->theirs[i] = ends[i != STDIN_FILENO];
        /* Opening /dev/stdout opens the pipe anew, and the task's user does not own it. */
        if (fcntl(pipes->ours[i], F_SETFL, O_NONBLOCK) < 0 || fchmod(pipes->ours[i], 0666) < 0)
            return -errno;
    }
    return 0;
}

static _Noreturn void give_up(int failure_fd, enum task_verdict verdict)
{
    const struct spawn_failure failure = {verdict, errno};
    (void)!write(failure_fd, &failure, sizeof failure);
    _exit(EXIT_CANNOT_EXECUTE);
}

/* Closes the rest now, since a file operation never reaches an exec that would. */
static int keep_only(const int fds[PIPE_COUNT])
{
    for (int i = 0; i < PIPE_COUNT; i++)
        if (dup3(fds[i], i, i == FAILURE_FD ? O_CLOEXEC : 0) < 0)
            return -1;
    return close_range(PIPE_COUNT, ~0U, 0);
}

static _Noreturn void run_child(const struct spawn_request *request, const struct pipes *pipes)
{
    if (confine_self(request->memory_bytes) < 0 || keep_only(pipes->theirs) < 0)
        give_up(pipes->theirs[FAILURE_FD], VERDICT_NOT_STARTED);
    if (*request->cwd && chdir(request->cwd) < 0)
        give_up(FAILURE_FD, VERDICT_BAD_CWD);
    environ = request->environment;
    _exit(task_mains[request->kind](request->arguments));
}

int spawn(const struct spawn_request *request, struct spawned *spawned)
{
    CLEANUP(pipes_close) struct pipes pipes = {{-1, -1, -1, -1}, {-1, -1, -1, -1}};
    int result = pipes_open(&pipes);
    if (result < 0)
        return result;

    pid_t pid = confine_fork();
    if (pid < 0)
        return -errno;
    if (pid == 0)
        run_child(request, &pipes);

    spawned->pid = pid;
    spawned->input_fd = TAKE_FD(pipes.ours[STDIN_FILENO]);
    spawned->out_fd = TAKE_FD(pipes.ours[STDOUT_FILENO]);
    spawned->err_fd = TAKE_FD(pipes.ours[STDERR_FILENO]);
    spawned->failure_fd = TAKE_FD(pipes.ours[FAILURE_FD]);
    return 0;
}
