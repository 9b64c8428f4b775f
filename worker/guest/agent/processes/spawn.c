#include "worker/guest/agent/processes/spawn.h"

#include "worker/guest/agent/files/bundle.h"
#include "worker/guest/agent/files/collect.h"
#include "worker/guest/agent/files/operations.h"
#include "worker/guest/agent/files/stdin_file.h"
#include "worker/guest/agent/processes/terminal.h"
#include "worker/guest/agent/processes/warm_start.h"
#include "worker/guest/agent/usage/gvisor.h"
#include "worker/guest/agent/usage/trees.h"
#include "worker/guest/channel/output_ring.h"
#include "worker/guest/confine/confine.h"
#include "worker/guest/confine/inherited_fds.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

struct pipes {
    int ours[CHILD_FD_COUNT];
    int theirs[CHILD_FD_COUNT];
};

/* Each returns the exit code. */
static int (*const subprocess_mains[SUBPROCESS_KIND_COUNT])(char **arguments) = {
    [SUBPROCESS_PROGRAM] = child_execute,
    [SUBPROCESS_FILE_OP] = file_op_main,
    [SUBPROCESS_COLLECT] = collect_main,
    [SUBPROCESS_BUNDLE] = bundle_main,
};

static void pipes_close(struct pipes *pipes)
{
    for (int i = 0; i < CHILD_FD_COUNT; i++) {
        close_at(&pipes->ours[i]);
        close_at(&pipes->theirs[i]);
    }
}

/* The user must be able to reopen the pipe as /dev/stdout. gVisor cannot chmod a pipe. */
static int make_pipe(int ends[2])
{
    if (!gvisor_is_in_use())
        return pipe2(ends, O_CLOEXEC) < 0 ? -1 : fchmod(ends[0], 0666);
    confine_begin_as_user();
    int result = pipe2(ends, O_CLOEXEC);
    confine_end_as_user();
    return result;
}

static int open_pipe(struct pipes *pipes, int number)
{
    int ends[2] = {-1, -1};
    int result = make_pipe(ends);
    pipes->ours[number] = ends[number == STDIN_FILENO];
    pipes->theirs[number] = ends[number != STDIN_FILENO];
    return result < 0 ? -1 : fcntl(pipes->ours[number], F_SETFL, O_NONBLOCK);
}

static int open_terminal(struct pipes *pipes, struct window_size size)
{
    if (terminal_open(size, &pipes->ours[STDOUT_FILENO], &pipes->theirs[STDOUT_FILENO]) < 0)
        return -1;
    pipes->ours[STDIN_FILENO] = fcntl(pipes->ours[STDOUT_FILENO], F_DUPFD_CLOEXEC, CHILD_FD_COUNT);
    pipes->theirs[STDIN_FILENO] = fcntl(pipes->theirs[STDOUT_FILENO], F_DUPFD_CLOEXEC, CHILD_FD_COUNT);
    pipes->theirs[STDERR_FILENO] = fcntl(pipes->theirs[STDOUT_FILENO], F_DUPFD_CLOEXEC, CHILD_FD_COUNT);
    return pipes->ours[STDIN_FILENO] < 0 || pipes->theirs[STDERR_FILENO] < 0 ? -1 : 0;
}

static int open_control(struct pipes *pipes)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    pipes->ours[SUBPROCESS_CONTROL_FD] = ends[0];
    pipes->theirs[SUBPROCESS_CONTROL_FD] = ends[1];
    return fcntl(ends[0], F_SETFL, O_NONBLOCK);
}

/* The pipes are opened in order, so that none is where child_keep_only() puts an earlier one. */
static int pipes_open(struct pipes *pipes, const struct subprocess_start *start)
{
    if (start->terminal.columns > 0 && open_terminal(pipes, start->terminal) < 0)
        return -1;
    if ((start->flags & SUBPROCESS_HAS_STDIN_FILE) && (pipes->theirs[STDIN_FILENO] = stdin_file_open()) < 0)
        return -1;
    for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++)
        if (pipes->theirs[i] < 0 && open_pipe(pipes, i) < 0)
            return -1;
    if ((start->flags & SUBPROCESS_HAS_CONTROL) && open_control(pipes) < 0)
        return -1;
    if ((start->flags & SUBPROCESS_STARTS_PYTHON) &&
        (pipes->theirs[OUTPUT_RING_FD] = output_ring_create()) < 0)
        return -1;
    return open_pipe(pipes, FAILURE_FD);
}

enum {
    MAX_SEGMENTS = 32,
};

/* The kernel accounts for this mapping as it does for a segment's, under any overcommit setting. */
static bool can_allocate(size_t size)
{
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return errno != ENOMEM;
    munmap(block, size);
    return true;
}

/* The kernel kills a program whose static data it cannot allocate with SIGSEGV, which looks like a bug. */
static bool static_data_is_refused(const char *path)
{
    /* A name without a slash is one of the image's tools, to be found on the PATH. */
    AUTO_CLOSE int fd = strchr(path, '/') ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    Elf64_Ehdr header;
    if (fd < 0 || pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;

    Elf64_Phdr segments[MAX_SEGMENTS];
    ssize_t got = pread(fd, segments, sizeof segments, (off_t)header.e_phoff);
    for (ssize_t i = 0; i < header.e_phnum && i < got / (ssize_t)sizeof *segments; i++) {
        const Elf64_Phdr *segment = &segments[i];
        if (segment->p_type == PT_LOAD && segment->p_memsz > segment->p_filesz &&
            !can_allocate(segment->p_memsz - segment->p_filesz)) {
            dprintf(STDERR_FILENO, "%s: cannot allocate its %zu bytes of static data\n", path,
                    (size_t)segment->p_memsz);
            return true;
        }
    }
    return false;
}

static int confine(const struct spawn_request *request)
{
    if (tree_mark_self(request->tree) < 0 || tree_limit_processes(request->start->pids) < 0)
        return -1;
    return request->start->kind == SUBPROCESS_BUNDLE ? confine_join()
                                                     : confine_self(request->start->memory_bytes);
}

static _Noreturn void run_child(const struct spawn_request *request, const struct pipes *pipes)
{
    if (confine(request) < 0 || child_keep_only(pipes->theirs) < 0)
        child_fail(pipes->theirs[FAILURE_FD], END_NOT_STARTED);
    if (request->start->terminal.columns > 0 && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        child_fail(FAILURE_FD, END_NOT_STARTED);
    if (*request->cwd && chdir(request->cwd) < 0)
        child_fail(FAILURE_FD, END_BAD_CWD);
    if (request->start->kind == SUBPROCESS_PROGRAM && request->tree == FOREGROUND &&
        static_data_is_refused(request->arguments[0]))
        child_fail(FAILURE_FD, END_MEMORY);
    environ = request->environment;
    _exit(subprocess_mains[request->start->kind](request->arguments));
}

int spawn(const struct spawn_request *request, struct spawned *spawned)
{
    CLEANUP(pipes_close) struct pipes pipes = {{-1, -1, -1, -1, -1}, {-1, -1, -1, -1, -1}};
    if (pipes_open(&pipes, request->start) < 0)
        return -errno;
    spawned->inherited_bytes = spawned->waited_us = 0;
    pid_t pid = warm_start(request, pipes.theirs, pipes.ours[STDERR_FILENO], spawned);
    if (pid < 0)
        pid = confine_fork_into(inherited_fd_exists(AGENT_FD_CGROUP) ? AGENT_FD_CGROUP : -1);
    if (pid < 0)
        return -errno;
    if (pid == 0)
        run_child(request, &pipes);

    spawned->pid = pid;
    for (int i = 0; i < CHILD_FD_COUNT; i++)
        spawned->fds[i] = TAKE_FD(pipes.ours[i]);
    spawned->ring_fd =
        request->start->flags & SUBPROCESS_STARTS_PYTHON ? TAKE_FD(pipes.theirs[OUTPUT_RING_FD]) : -1;
    spawned->terminal_fd = request->start->terminal.columns > 0 ? TAKE_FD(pipes.theirs[STDIN_FILENO]) : -1;
    return 0;
}
