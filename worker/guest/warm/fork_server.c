/*
 * A job must be the agent's child, and an orphan goes to the first process of its parent's PID namespace. So
 * an intermediate process starts in the sandbox, forks, and exits. It borrows the template's memory, as by
 * vfork(), so that only one copy is made.
 */
#include "worker/guest/warm/fork_server.h"

#include "common/base/cleanup.h"
#include "worker/guest/channel/template_launch.h"
#include "worker/guest/channel/template_socket.h"
#include "worker/guest/confine/confine.h"
#include "worker/guest/warm/interpreter.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#define OTHER_NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

enum {
    CORES_PER_SERVER = 4, /* a fork is at most a quarter of the shortest job */
};

bool fork_server_has_threads(void)
{
    return unshare(CLONE_THREAD) < 0;
}

static void start_more_servers(void)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) < 0 ? 1 : CPU_COUNT(&cores) / CORES_PER_SERVER;
    for (int i = 1; i < count; i++) {
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            return;
        }
    }
    if (futimens(TEMPLATE_STATUS_FD, NULL) < 0 || write(TEMPLATE_STATUS_FD, "", 1) < 0)
        _exit(EXIT_FAILURE);
}

static bool is_outdated(void)
{
    static time_t checked_at;
    const time_t now = time(NULL);
    return TAKE_AND_LEAVE(checked_at, now) != now && interpreter_is_outdated();
}

static bool has_hung_up(int reply_fd)
{
    return poll(&(struct pollfd){.fd = reply_fd}, 1, 0) != 0;
}

/* As fork(), but the pid is the one in the sandbox. */
static pid_t fork_into(int agent, int cgroup)
{
    static volatile pid_t child;
    child = -1;
    if (setns(agent, CLONE_NEWPID) < 0)
        return -1;
    /* NOLINTBEGIN(*.vfork,*.Vfork,bugprone-unsafe-functions,cert-*) */
    const pid_t intermediate = vfork();
    if (intermediate == 0) {
        const pid_t pid = setns(agent, OTHER_NAMESPACES) < 0 ? -1 : confine_fork_into(cgroup);
        if (pid == 0)
            return 0;
        child = pid;
        _exit(EXIT_SUCCESS);
    }
    /* NOLINTEND(*.vfork,*.Vfork,bugprone-unsafe-functions,cert-*) */
    if (intermediate > 0)
        waitpid(intermediate, NULL, 0);
    return child;
}

int fork_server_run(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    start_more_servers();
    for (;;) {
        CLEANUP(fd_list_close) struct fd_list fds = {0};
        char request;
        /* The supervisor will start another template. */
        if (packet_receive(TEMPLATE_SOCKET_FD, &request, 1, &fds) <= 0 || is_outdated())
            _exit(EXIT_SUCCESS);
        if (fds.count <= FORK_FD_AGENT || has_hung_up(fds.items[FORK_FD_REPLY]))
            continue;
        interpreter_before_fork();
        const pid_t pid =
            fork_into(fds.items[FORK_FD_AGENT], fds.count > FORK_FD_CGROUP ? fds.items[FORK_FD_CGROUP] : -1);
        if (pid == 0) {
            close_range(TEMPLATE_SOCKET_FD, TEMPLATE_STATUS_FD, 0);
            return TAKE_FD(fds.items[FORK_FD_REPLY]);
        }
        /* The pid is sent only once the intermediate process has gone, since the job may start at once. */
        if (pid > 0)
            send(fds.items[FORK_FD_REPLY], &pid, sizeof pid, MSG_DONTWAIT | MSG_NOSIGNAL);
        interpreter_after_fork();
        futimens(TEMPLATE_STATUS_FD, NULL);
    }
}
