#include "worker/guest/warm/warm_job.h"

#include "common/base/cleanup.h"
#include "worker/guest/channel/output_ring.h"
#include "worker/guest/confine/child.h"
#include "worker/guest/confine/confine.h"
#include "worker/guest/confine/inherited_fds.h"
#include "worker/guest/warm/exec_state.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum {
    FIRST_INHERITED = OUTPUT_RING_FD + 1, /* among the spec's descriptors */
    REPLY_FD = FAILURE_FD,                /* which only an exec needs */
};

/* Moves the descriptors above every number that has a meaning. */
static int move_up(struct fd_list *fds)
{
    for (size_t i = 0; i < fds->count; i++) {
        fds->items[i] = fcntl(fds->items[i], F_DUPFD_CLOEXEC, AGENT_FD_END + PACKET_MAX_FDS);
        if (fds->items[i] < 0)
            return -1;
    }
    return close_range(0, AGENT_FD_END + PACKET_MAX_FDS - 1, 0);
}

static int place_inherited_fds(uint32_t inherited_fds, const struct fd_list *fds)
{
    size_t next = FIRST_INHERITED;
    for (int fd = 0; fd < AGENT_FD_END; fd++)
        if ((inherited_fds & 1U << fd) && (next == fds->count || dup2(fds->items[next++], fd) < 0))
            return -1;
    inherited_fds_scan();
    return 0;
}

/* A cold job inherits the agent's limits and empty bounding set. Entering a user namespace fills that set. */
static int take_agents_limits(const struct warm_job_spec *spec)
{
    for (int resource = 0; resource < RLIMIT_NLIMITS; resource++)
        if (setrlimit(resource, &spec->limits[resource]) < 0)
            return -1;
    return confine_drop_bounding_set();
}

/* An exec leaves stack room for the limit that it finds, and libc gives each thread a stack of that size. */
static bool fit_stack(rlim_t room)
{
    struct rlimit limit;
    pthread_attr_t attributes;
    return getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur <= room &&
           pthread_attr_init(&attributes) == 0 &&
           pthread_attr_setstacksize(&attributes, limit.rlim_cur) == 0 &&
           pthread_setattr_default_np(&attributes) == 0;
}

void warm_job_set_up(struct warm_job *job, int reply_fd)
{
    exec_state_adopt_thread();
    struct warm_job_spec *spec = &job->spec;
    struct fd_list fds;
    struct rlimit stack;
    ssize_t size = packet_receive(reply_fd, spec, sizeof *spec, &fds) -
                   (ssize_t)offsetof(struct warm_job_spec, arguments);
    if (size <= 0 || spec->arguments[size - 1] != '\0' || fds.count < FIRST_INHERITED ||
        fds.count == PACKET_MAX_FDS)
        _exit(EXIT_FAILURE);
    job->arguments = (struct slice){spec->arguments, (size_t)size};

    fds.items[fds.count++] = reply_fd;
    if (move_up(&fds) < 0 || place_inherited_fds(spec->inherited_fds, &fds) < 0 ||
        getrlimit(RLIMIT_STACK, &stack) < 0 || take_agents_limits(spec) < 0 ||
        confine_self(spec->memory_bytes) < 0)
        _exit(EXIT_FAILURE);
    const int kept[CHILD_FD_COUNT] = {fds.items[STDIN_FILENO], fds.items[STDOUT_FILENO],
                                      fds.items[STDERR_FILENO],
                                      fds.items[OUTPUT_RING_FD], [REPLY_FD] = fds.items[fds.count - 1]};
    if (child_keep_only(kept) < 0 || chdir(WARM_WORKDIR) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0 ||
        exec_state_set_arguments(job->arguments) < 0 || !fit_stack(stack.rlim_cur))
        _exit(EXIT_FAILURE);
}

bool warm_job_commit(void)
{
    return send(REPLY_FD, "", 1, MSG_NOSIGNAL) == 1 && close(REPLY_FD) == 0;
}
