/*
 * The agent: PID 1 of every sandbox. It runs subprocesses for the worker, and exits when the channel closes,
 * upon which the kernel kills everything else in the sandbox. Its working directory is the sandbox's.
 *
 * Jobs cannot reach the agent even where they share its uid. A namespace's PID 1 gets no signal from within
 * that it has no handler for, and no process can trace or reschedule one that has more capabilities.
 */
#include "worker/guest/agent/ports/inbound.h"
#include "worker/guest/agent/ports/outbound.h"
#include "worker/guest/agent/processes/subprocess_table.h"
#include "worker/guest/agent/setup/setup.h"
#include "worker/guest/confine/confine.h"
#include "worker/guest/confine/inherited_fds.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

enum {
    POLL_CHANNEL_IN,
    POLL_CHANNEL_OUT,
    POLL_CHILDREN,
    POLL_OUTBOUND,
    POLL_COUNT = POLL_OUTBOUND + OUTBOUND_POLL_COUNT + INBOUND_POLL_COUNT + SUBPROCESS_TABLE_POLL_COUNT,
};

struct agent {
    struct channel *channel;
    struct subprocess_table subprocesses;
    struct outbound_tunnels outbound;
    struct inbound_tunnels inbound;
    int children_fd;
    bool has_more_to_reap;
};

static int watch_children(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    if (sigprocmask(SIG_SETMASK, &signals, NULL) < 0)
        return -1;
    /* This also fills descriptor 3 if that is free, so that spawn() opens no pipe there. */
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

static bool take_frame(struct agent *agent, const struct frame *frame)
{
    if (frame_is_inbound(frame->type, frame->stream))
        return inbound_receive(&agent->inbound, frame);
    if (frame_is_for_tunnels(frame->type))
        return outbound_receive(&agent->outbound, frame);
    if (frame->type == FRAME_RESIZE_DISK)
        return resize_disk(agent->channel, frame);
    return subprocess_table_receive(&agent->subprocesses, frame);
}

static bool receive(struct agent *agent)
{
    if (channel_fill(agent->channel) < 0)
        return false;
    struct frame frame;
    int found;
    while ((found = frame_reader_next(&agent->channel->incoming, &frame)) > 0)
        if (!take_frame(agent, &frame))
            return false;
    return found == 0;
}

/* poll() refuses an array that is longer than the limit on descriptors, even if most entries are unused. */
static int poll_used(struct pollfd fds[POLL_COUNT], size_t count, int wait_ms)
{
    struct pollfd used[POLL_COUNT];
    size_t used_count = 0;
    for (size_t i = 0; i < count; i++)
        if (fds[i].fd >= 0)
            used[used_count++] = fds[i];
    int ready = poll(used, used_count, wait_ms);
    for (size_t i = 0, next = 0; i < count && next < used_count; i++)
        if (fds[i].fd >= 0)
            fds[i].revents = used[next++].revents;
    return ready;
}

/* Waits once, and handles what is ready. Returns false when the agent must exit. */
static bool poll_once(struct agent *agent)
{
    const struct channel *channel = agent->channel;
    struct pollfd fds[POLL_COUNT];
    fds[POLL_CHANNEL_IN] = (struct pollfd){.fd = channel->read_fd, .events = POLLIN};
    fds[POLL_CHANNEL_OUT] =
        (struct pollfd){.fd = channel_backlog(channel) ? channel->write_fd : -1, .events = POLLOUT};
    fds[POLL_CHILDREN] = (struct pollfd){.fd = agent->children_fd, .events = POLLIN};
    int wait_ms;
    size_t inbound_at = POLL_OUTBOUND + outbound_prepare_poll(&agent->outbound, fds + POLL_OUTBOUND);
    size_t subprocesses_at = inbound_at + inbound_prepare_poll(&agent->inbound, fds + inbound_at);
    size_t count = subprocesses_at +
                   subprocess_table_prepare_poll(&agent->subprocesses, fds + subprocesses_at, &wait_ms);
    int ready = poll_used(fds, count, agent->has_more_to_reap ? 0 : wait_ms);
    if (ready < 0 && errno != EINTR)
        return false;

    /* Reaping comes first, so that a subprocess which ended in time is never taken for late. */
    struct signalfd_siginfo signal;
    if (agent->has_more_to_reap ||
        (fds[POLL_CHILDREN].revents && read(agent->children_fd, &signal, sizeof signal) > 0))
        agent->has_more_to_reap = !subprocess_table_reap(&agent->subprocesses);
    subprocess_table_after_poll(&agent->subprocesses, ready > 0);
    outbound_after_poll(&agent->outbound, fds + POLL_OUTBOUND);
    inbound_after_poll(&agent->inbound, fds + inbound_at);
    return !fds[POLL_CHANNEL_IN].revents || receive(agent);
}

static void serve(struct channel *channel, int children_fd)
{
    struct agent agent = {
        .channel = channel,
        .subprocesses = {.channel = channel},
        .outbound = {.channel = channel, .subprocesses = &agent.subprocesses},
        .inbound = {.channel = channel},
        .children_fd = children_fd,
    };
    channel_queue(channel, FRAME_READY, STREAM_SANDBOX, NULL, 0);
    while (channel_flush(channel) == 0 && poll_once(&agent))
        continue;
}

int main(UNUSED int argc, char **argv)
{
    /* Anywhere else, the agent's kill(-1) would end processes that are not its own. */
    if (getpid() != 1) {
        fputs("sandq-agent runs only as the first process of a sandbox\n", stderr);
        return EXIT_FAILURE;
    }
    inherited_fds_scan();
    confine_reset_signals();
    umask(022);

    struct channel channel = {.read_fd = STDIN_FILENO, .write_fd = STDOUT_FILENO};
    if (!setup_sandbox(argv + 1, &channel)) {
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
