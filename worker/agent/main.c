/*
 * The agent: PID 1 of every sandbox. It runs tasks for the worker, and exits when the channel closes, upon
 * which the kernel kills everything else in the sandbox. Its working directory is the sandbox's.
 *
 * Jobs cannot reach it even where they share its uid. A namespace's PID 1 gets no signal from within that it
 * has no handler for, and nobody traces or reschedules a process that has capabilities which they lack.
 */
#include "worker/agent/grants.h"
#include "worker/agent/ports.h"
#include "worker/agent/prepare.h"
#include "worker/agent/task.h"
#include "worker/agent/tunnels.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    POLL_CHANNEL_IN,
    POLL_CHANNEL_OUT,
    POLL_CHILDREN,
    POLL_TASK,
    POLL_TUNNELS = POLL_TASK + TASK_POLL_COUNT,
    POLL_COUNT = POLL_TUNNELS + TUNNELS_POLL_COUNT + PORTS_POLL_COUNT,
};

/* Ignored signals are inherited through exec. glibc's sigaction() refuses the two that it keeps for itself.
 */
static void reset_signals(void)
{
    const uint64_t default_action[4] = {0};
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
}

static int watch_children(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    if (sigprocmask(SIG_SETMASK, &signals, NULL) < 0)
        return -1;
    /* It also fills descriptor 3 if that is free, so that spawn() never opens a pipe where it will put one.
     */
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool resize_disk(struct channel *channel, const struct frame *frame)
{
    struct disk_size size;
    if (!frame_unpack(frame, &size, sizeof size))
        return false;
    char options[80];
    snprintf(options, sizeof options, "size=%" PRId64 ",nr_inodes=%" PRId64, size.bytes, size.inodes);
    int32_t failure =
        mount(NULL, AGENT_DISK_DIR, NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV, options) ? errno : 0;
    channel_queue(channel, FRAME_RESIZED, STREAM_SANDBOX, &failure, sizeof failure);
    return true;
}

static bool take_frame(struct task *task, struct tunnels *tunnels, struct ports *ports,
                       const struct frame *frame)
{
    if (frame_is_inbound(frame->type, frame->stream))
        return ports_receive(ports, frame);
    if (frame_is_for_tunnels(frame->type))
        return tunnels_receive(tunnels, frame);
    return frame->type == FRAME_RESIZE_DISK ? resize_disk(task->channel, frame) : task_receive(task, frame);
}

static bool receive(struct channel *channel, struct task *task, struct tunnels *tunnels, struct ports *ports)
{
    if (channel_fill(channel) < 0)
        return false;
    struct frame frame;
    int found;
    while ((found = frame_reader_next(&channel->incoming, &frame)) > 0)
        if (!take_frame(task, tunnels, ports, &frame))
            return false;
    return found == 0;
}

static void serve(struct channel *channel, int children_fd)
{
    struct task task = {.channel = channel};
    struct tunnels tunnels = {.channel = channel};
    struct ports ports = {.channel = channel};
    channel_queue(channel, FRAME_READY, STREAM_SANDBOX, NULL, 0);

    while (channel_flush(channel) == 0) {
        struct pollfd fds[POLL_COUNT] = {
            [POLL_CHANNEL_IN] = {.fd = channel->read_fd, .events = POLLIN},
            [POLL_CHANNEL_OUT] = {.fd = channel_backlog(channel) ? channel->write_fd : -1, .events = POLLOUT},
            [POLL_CHILDREN] = {.fd = children_fd, .events = POLLIN},
        };
        int wait_ms = task_prepare_poll(&task, fds + POLL_TASK);
        size_t ports_at = POLL_TUNNELS + tunnels_prepare_poll(&tunnels, fds + POLL_TUNNELS);
        size_t count = ports_at + ports_prepare_poll(&ports, fds + ports_at);
        if (poll(fds, count, wait_ms) < 0 && errno != EINTR)
            return;

        /* Reaping comes first, so that a task which ended in time is never taken for late. */
        struct signalfd_siginfo signal;
        if (fds[POLL_CHILDREN].revents && read(children_fd, &signal, sizeof signal) > 0)
            task_reap(&task);
        task_after_poll(&task, fds + POLL_TASK);
        tunnels_after_poll(&tunnels, fds + POLL_TUNNELS);
        ports_after_poll(&ports, fds + ports_at);
        if (fds[POLL_CHANNEL_IN].revents && !receive(channel, &task, &tunnels, &ports))
            return;
    }
}

int main(UNUSED int argc, char **argv)
{
    /* Anywhere else, its kill(-1) would end processes that are not its own. */
    if (getpid() != 1) {
        fputs("sandq-agent runs only as the first process of a sandbox\n", stderr);
        return EXIT_FAILURE;
    }
    grants_take_stock();
    reset_signals();
    umask(022);

    struct channel channel = {.read_fd = STDIN_FILENO, .write_fd = STDOUT_FILENO};
    if (!prepare_sandbox(argv + 1, &channel)) {
        channel_flush(&channel);
        return EXIT_FAILURE;
    }
    int children_fd = watch_children();
    if (children_fd < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, "sandq-agent") < 0 ||
        fcntl(channel.read_fd, F_SETFL, O_NONBLOCK) < 0 || fcntl(channel.write_fd, F_SETFL, O_NONBLOCK) < 0) {
        perror("sandq-agent");
        return EXIT_FAILURE;
    }
    serve(&channel, children_fd);
    return EXIT_SUCCESS;
}
