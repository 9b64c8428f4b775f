#include "worker/guest/agent/processes/warm_start.h"

#include "common/linux/proc_file.h"
#include "worker/guest/agent/usage/clock.h"
#include "worker/guest/agent/usage/trees.h"
#include "worker/guest/channel/output_ring.h"
#include "worker/guest/channel/template_socket.h"
#include "worker/guest/confine/inherited_fds.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    MOST_WAIT_MS = 500,
    WAIT_DIVISOR = 16, /* of the job's timeout */
    /* A fork is not charged for what it shares, which would matter under a tighter limit. */
    LEAST_MEMORY_BYTES = 32 << 20,
};

_Static_assert(AGENT_FD_END <= 32, "a bit for each");

static bool is_the_templates_command(const struct spawn_request *request)
{
    char *const *arguments = request->arguments;
    const struct subprocess_start *start = request->start;
    return start->kind == SUBPROCESS_PROGRAM && start->terminal.columns == 0 &&
           (start->flags & SUBPROCESS_STARTS_PYTHON) && strcmp(arguments[0], WARM_PROGRAM) == 0 &&
           arguments[1] && strcmp(arguments[1], WARM_SCRIPT) == 0;
}

static bool starts_in_workdir(const struct spawn_request *request)
{
    char folder[sizeof WARM_WORKDIR];
    if (*request->cwd)
        return strcmp(request->cwd, WARM_WORKDIR) == 0;
    return getcwd(folder, sizeof folder) && strcmp(folder, WARM_WORKDIR) == 0;
}

/* No code of the user's may be running: for a moment, a process here shares the template's memory. */
static bool can_start_warm(const struct spawn_request *request)
{
    return inherited_fd_exists(AGENT_FD_WARM) && request->tree == FOREGROUND && !trees_have_background() &&
           is_the_templates_command(request) && request->start->memory_bytes >= LEAST_MEMORY_BYTES &&
           starts_in_workdir(request);
}

/* Returns the size of the packed strings, or -1 if they do not fit. */
static ssize_t pack(char *const *strings, char *room, size_t room_size)
{
    size_t used = 0;
    for (; *strings; strings++) {
        size_t size = strlen(*strings) + 1;
        if (size > room_size - used)
            return -1;
        memcpy(room + used, *strings, size);
        used += size;
    }
    return (ssize_t)used;
}

/* Any variable may change how an interpreter starts, or how a module loads. */
static bool has_template_environment(char *const *environment)
{
    char theirs[WARM_MAX_ENV_BYTES], wanted[WARM_MAX_ENV_BYTES];
    ssize_t size = recv(AGENT_FD_WARM, theirs, sizeof theirs, MSG_PEEK | MSG_DONTWAIT);
    return size > 0 && pack(environment, wanted, sizeof wanted) == size &&
           memcmp(theirs, wanted, (size_t)size) == 0;
}

/* Returns the agent's end of the reply socket. */
static int send_fork_request(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    AUTO_CLOSE int ours = ends[0], theirs = ends[1], self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    const struct fd_list fds = {
        {[FORK_FD_REPLY] = theirs, [FORK_FD_AGENT] = self, [FORK_FD_CGROUP] = AGENT_FD_CGROUP},
        inherited_fd_exists(AGENT_FD_CGROUP) ? FORK_FD_COUNT : FORK_FD_CGROUP,
    };
    return self < 0 || packet_send(AGENT_FD_WARM, "", 1, &fds) < 0 ? -1 : TAKE_FD(ours);
}

static bool await_packet(int reply_fd, int64_t timeout_ms)
{
    int wait_ms =
        timeout_ms == CHANNEL_NO_VALUE ? MOST_WAIT_MS : (int)MIN(MOST_WAIT_MS, timeout_ms / WAIT_DIVISOR);
    return poll(&(struct pollfd){.fd = reply_fd, .events = POLLIN}, 1, wait_ms) > 0;
}

static pid_t await_child(int reply_fd, int64_t timeout_ms)
{
    pid_t pid;
    return await_packet(reply_fd, timeout_ms) && recv(reply_fd, &pid, sizeof pid, MSG_DONTWAIT) == sizeof pid
               ? pid
               : -1;
}

/* After the shutdown the child cannot commit any more, so the job never runs both warm and cold. */
static bool await_commit(int reply_fd, int64_t timeout_ms)
{
    if (!await_packet(reply_fd, timeout_ms))
        shutdown(reply_fd, SHUT_RD);
    char byte;
    return recv(reply_fd, &byte, 1, MSG_DONTWAIT) == 1;
}

/* What the child printed as it failed must not become the job's output. */
static void discard_child(pid_t pid, int err_fd)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    char printed[PROC_FILE_SIZE];
    while (read(err_fd, printed, sizeof printed) > 0)
        continue;
}

static void add_inherited_fd(struct warm_job_spec *spec, struct fd_list *fds, enum agent_fd fd)
{
    if (inherited_fd_exists(fd)) {
        spec->inherited_fds |= 1U << fd;
        fds->items[fds->count++] = (int)fd;
    }
}

pid_t warm_start(const struct spawn_request *request, const int fds[CHILD_FD_COUNT], int err_fd,
                 struct spawned *spawned)
{
    if (!can_start_warm(request) || !has_template_environment(request->environment))
        return -1;
    struct warm_job_spec spec;
    memset(&spec, 0, offsetof(struct warm_job_spec, arguments));
    ssize_t size = pack(request->arguments, spec.arguments, sizeof spec.arguments);
    AUTO_CLOSE int reply_fd = size < 0 ? -1 : send_fork_request();
    if (reply_fd < 0)
        return -1;

    struct fd_list passed = {{fds[STDIN_FILENO], fds[STDOUT_FILENO], fds[STDERR_FILENO], fds[OUTPUT_RING_FD]},
                             4};
    for (int fd = 0; fd < AGENT_FD_END; fd++)
        if (fd == AGENT_FD_FILTER || (fd >= AGENT_FD_JOIN && fd < AGENT_FD_JOIN + AGENT_MAX_JOIN_FDS))
            add_inherited_fd(&spec, &passed, fd);
    spec.memory_bytes = request->start->memory_bytes;
    for (int resource = 0; resource < RLIMIT_NLIMITS; resource++)
        getrlimit(resource, &spec.limits[resource]);

    /* A child that comes too late finds the reply socket closed, and exits. */
    const int64_t asked_us = clock_now_us();
    pid_t pid = await_child(reply_fd, request->start->timeout_ms);
    spawned->waited_us = clock_now_us() - asked_us;
    if (pid <= 0)
        return -1;
    char status[PROC_FILE_SIZE];
    int64_t anonymous_kib = proc_file_number(proc_file_read(pid, "status", status), "RssAnon:");
    const size_t spec_size = offsetof(struct warm_job_spec, arguments) + (size_t)size;
    if (packet_send(reply_fd, &spec, spec_size, &passed) < 0 ||
        !await_commit(reply_fd, request->start->timeout_ms)) {
        discard_child(pid, err_fd);
        return -1;
    }
    spawned->inherited_bytes = anonymous_kib * 1024;
    return pid;
}
