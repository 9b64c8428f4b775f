#include "worker/guest/warm/arrival.h"

#include "common/base/cleanup.h"
#include "worker/guest/channel/output_ring.h"
#include "worker/guest/confine/child.h"
#include "worker/guest/confine/confine.h"
#include "worker/guest/confine/inherited_fds.h"
#include "worker/guest/warm/identity.h"

#include <fcntl.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum {
    PASSED_FIRST_GRANT = OUTPUT_RING_FD + 1, /* in an order */
    LINE_FD = FAILURE_FD,                    /* which only an exec has a use for */
};

/* Out of the way of every number that has a meaning. */
static int lift(struct fd_list *fds)
{
    for (size_t i = 0; i < fds->count; i++) {
        fds->items[i] = fcntl(fds->items[i], F_DUPFD_CLOEXEC, AGENT_FD_END + WARM_MAX_FDS);
        if (fds->items[i] < 0)
            return -1;
    }
    return close_range(0, AGENT_FD_END + WARM_MAX_FDS - 1, 0);
}

static int place_grants(uint32_t grants, const struct fd_list *fds)
{
    size_t next = PASSED_FIRST_GRANT;
    for (int fd = 0; fd < AGENT_FD_END; fd++)
        if ((grants & 1U << fd) && (next == fds->count || dup2(fds->items[next++], fd) < 0))
            return -1;
    grants_take_stock();
    return 0;
}

/* A cold job inherits these from the agent. Entering a user namespace has filled the bounding set. */
static int take_agents_limits(const struct warm_order *order)
{
    for (int resource = 0; resource < RLIMIT_NLIMITS; resource++)
        if (setrlimit(resource, &order->limits[resource]) < 0)
            return -1;
    return confine_drop_bounding_set();
}

/* An exec leaves room for the limit of that moment, and libc then takes the same for each thread's stack. */
static bool fit_stack(rlim_t room)
{
    struct rlimit limit;
    pthread_attr_t attributes;
    return getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur <= room &&
           pthread_attr_init(&attributes) == 0 &&
           pthread_attr_setstacksize(&attributes, limit.rlim_cur) == 0 &&
           pthread_setattr_default_np(&attributes) == 0;
}

void arrival_settle(struct arrival *arrival, int line)
{
    identity_adopt_thread();
    struct warm_order *order = &arrival->order;
    struct fd_list fds;
    struct rlimit stack;
    ssize_t size =
        packet_receive(line, order, sizeof *order, &fds) - (ssize_t)offsetof(struct warm_order, arguments);
    if (size <= 0 || order->arguments[size - 1] != '\0' || fds.count < PASSED_FIRST_GRANT ||
        fds.count == WARM_MAX_FDS)
        _exit(EXIT_FAILURE);
    arrival->arguments = (struct slice){order->arguments, (size_t)size};

    fds.items[fds.count++] = line;
    if (lift(&fds) < 0 || place_grants(order->grants, &fds) < 0 || getrlimit(RLIMIT_STACK, &stack) < 0 ||
        take_agents_limits(order) < 0 || confine_self(order->memory_bytes) < 0)
        _exit(EXIT_FAILURE);
    const int kept[CHILD_FD_COUNT] = {fds.items[STDIN_FILENO], fds.items[STDOUT_FILENO],
                                      fds.items[STDERR_FILENO],
                                      fds.items[OUTPUT_RING_FD], [LINE_FD] = fds.items[fds.count - 1]};
    if (child_keep_only(kept) < 0 || chdir(WARM_WORKDIR) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0 ||
        identity_set_arguments(arrival->arguments) < 0 || !fit_stack(stack.rlim_cur))
        _exit(EXIT_FAILURE);
}

bool arrival_commit(void)
{
    return send(LINE_FD, "", 1, MSG_NOSIGNAL) == 1 && close(LINE_FD) == 0;
}
