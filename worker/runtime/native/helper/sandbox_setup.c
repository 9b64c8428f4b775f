#include "worker/runtime/native/helper/sandbox_setup.h"

#include "common/linux/kernel_file.h"
#include "worker/runtime/driver/driver.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* The agent has these in its user namespace, to become the job's user, kill it and resize its disk. */
static const int agent_capabilities[] = {CAP_SETUID, CAP_SETGID, CAP_KILL, CAP_SYS_ADMIN};

/* Every job gets these however the worker was started, as far as the worker's hard limits allow. */
static const struct {
    int resource;
    struct rlimit limit;
} resource_limits[] = {
    {RLIMIT_CORE, {0, 0}},   {RLIMIT_NOFILE, {4096, 16384}}, {RLIMIT_STACK, {8 << 20, RLIM_INFINITY}},
    {RLIMIT_RTPRIO, {0, 0}}, {RLIMIT_NICE, {0, 0}},
};

static int make_namespaces(struct error *error)
{
    /* This is not part of the helper's clone, so that sandboxes make their namespaces in parallel. */
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return error_errno(error, "cannot make namespaces");
    if (sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0 || setdomainname("", 0) < 0)
        return error_errno(error, "cannot set the host name");

    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
        return error_errno(error, "cannot bring up the loopback interface");
    return 0;
}

static int bound_tcp_buffers(struct error *error)
{
    for (size_t i = 0; i < LENGTH_OF(tunnel_sysctls); i++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/sys/%s", tunnel_sysctls[i].name);
        for (char *dot; (dot = strchr(path, '.'));)
            *dot = '/';
        if (kernel_file_write(AT_FDCWD, path, error, "%s", tunnel_sysctls[i].value) < 0)
            return -error->number;
    }
    return 0;
}

static int become_agents_user(const struct sandbox_setup *setup, struct error *error)
{
    char mapped;
    if (read(setup->mapped_fd, &mapped, 1) != 1)
        return error_set(error, EPIPE, "the runtime's helper has gone");
    if (!setup->rootless && (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0))
        return error_errno(error, "cannot become the agent's user");
    return 0;
}

static int limit_resources(struct error *error)
{
    for (size_t i = 0; i < LENGTH_OF(resource_limits); i++) {
        struct rlimit ours, wanted = resource_limits[i].limit;
        if (getrlimit(resource_limits[i].resource, &ours) < 0)
            return error_errno(error, "cannot read a resource limit");
        if (wanted.rlim_max > ours.rlim_max)
            wanted.rlim_max = ours.rlim_max;
        if (wanted.rlim_cur > wanted.rlim_max)
            wanted.rlim_cur = wanted.rlim_max;
        if (setrlimit(resource_limits[i].resource, &wanted) < 0)
            return error_errno(error, "cannot set a resource limit");
    }
    return 0;
}

/* Ambient capabilities outlive an exec whatever the uid, and with no bounding set no exec adds any. */
static int keep_agents_capabilities(struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    for (size_t i = 0; i < LENGTH_OF(agent_capabilities); i++)
        sets[0].inheritable |= CAP_TO_MASK(agent_capabilities[i]);
    sets[0].permitted = sets[0].effective = sets[0].inheritable | CAP_TO_MASK(CAP_SETPCAP);
    if (syscall(SYS_capset, &header, sets) < 0)
        return error_errno(error, "cannot set capabilities");

    for (size_t i = 0; i < LENGTH_OF(agent_capabilities); i++)
        if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, agent_capabilities[i], 0, 0) < 0)
            return error_errno(error, "cannot keep a capability");
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++)
        continue;
    return errno == EINVAL ? 0 : error_errno(error, "cannot drop a capability");
}

static int move_up(int *fd)
{
    if (*fd >= 0 && *fd < AGENT_FD_END) {
        int lifted = fcntl(*fd, F_DUPFD_CLOEXEC, AGENT_FD_END);
        if (lifted < 0)
            return -1;
        *fd = lifted;
    }
    return 0;
}

/* All descriptors are first moved above the agent's numbers, so that none overwrites another. */
static int renumber_descriptors(struct sandbox_setup *setup, int *agent_fd)
{
    int *fds = setup->fds;
    if (move_up(agent_fd) < 0 || move_up(&setup->channel_fd) < 0)
        return -1;
    fds[STDIN_FILENO] = fds[STDOUT_FILENO] = setup->channel_fd;
    fds[STDERR_FILENO] = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (fds[STDERR_FILENO] < 0)
        return -1;
    for (int i = 0; i < AGENT_FD_END; i++)
        if (move_up(&fds[i]) < 0)
            return -1;
    for (int i = 0; i < AGENT_FD_END; i++)
        if (fds[i] >= 0 && dup2(fds[i], i) < 0)
            return -1;
    return 0;
}

static int start_agent(struct sandbox_setup *setup, enum frame_type *refusal, struct error *error)
{
    if (make_namespaces(error) < 0 || become_agents_user(setup, error) < 0)
        return -error->number;
    int agent_fd = open(HELPER_AGENT, O_PATH | O_CLOEXEC);
    if (agent_fd < 0)
        return error_errno(error, "cannot open the agent");
    if (rootfs_enter(&setup->plan, &setup->fds[AGENT_FD_CODE_DIR], refusal, error) < 0)
        return -error->number;
    if (setup->plan.spec->has_tunnels && bound_tcp_buffers(error) < 0)
        return -error->number;
    if (renumber_descriptors(setup, &agent_fd) < 0)
        return error_errno(error, "cannot hand descriptors to the agent");
    if (limit_resources(error) < 0 || keep_agents_capabilities(error) < 0)
        return -error->number;

    fexecve(agent_fd, (char *[]){"sandq-agent", NULL}, (char *[]){NULL});
    return error_errno(error, "cannot start the agent");
}

void sandbox_setup_main(struct sandbox_setup *setup)
{
    struct error error;
    enum frame_type refusal = FRAME_FATAL;
    start_agent(setup, &refusal, &error);
    driver_refuse(setup->channel_fd, refusal, error.message);
    _exit(EXIT_FAILURE);
}
