/*
 * Moving a whole process between cgroups waits for an RCU grace period, which takes longer than most jobs.
 * Two ways avoid it: being born there (v2), and a thread moving itself alone (v1, from Linux 6.0).
 */
#include "worker/guest/confine/confine.h"

#include "common/base/cleanup.h"
#include "worker/guest/confine/inherited_fds.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

pid_t confine_fork_into(int cgroup_fd)
{
    if (cgroup_fd < 0)
        return fork();
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP,
        .exit_signal = SIGCHLD,
        .cgroup = (uint64_t)cgroup_fd,
    };
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

static int join_cgroups(void)
{
    for (int fd = AGENT_FD_JOIN; fd < AGENT_FD_JOIN + AGENT_MAX_JOIN_FDS; fd++)
        if (inherited_fd_exists(fd) && write(fd, "0", 1) < 0)
            return -1;
    /* This comes last, so that the namespace's root is the new cgroup. An engine has made one itself. */
    return unshare(CLONE_NEWCGROUP) < 0 && errno != EPERM ? -1 : 0;
}

/* When the whole machine runs out of memory, jobs are killed before agents and workers. */
static int raise_oom_score(void)
{
    /* Only a dumpable process owns its files in /proc. Its capabilities protect it meanwhile. */
    if (prctl(PR_SET_DUMPABLE, 1) < 0)
        return -1;
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, "1000", 4) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 0);
}

/* Ignored signals outlast an exec. glibc's sigaction() refuses the two that it keeps for itself. */
void confine_reset_signals(void)
{
    const uint64_t default_action[4] = {0};
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
}

int confine_set_capabilities(uint32_t mask, uint32_t inheritable)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{mask, mask, inheritable}};
    return (int)syscall(SYS_capset, &header, sets);
}

int confine_drop_bounding_set(void)
{
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++)
        continue;
    return errno == EINVAL ? 0 : -1;
}

static int become_user(void)
{
    if (setresgid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID) < 0 ||
        setresuid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID) < 0 || confine_set_capabilities(0, 0) < 0)
        return -1;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

/*
 * glibc also reserves this much for each thread, and the kernel refuses one reservation that is larger than
 * the machine. With no limit at all, threads get a few MiB, and the memory limit still ends the main stack.
 */
static int let_stack_grow(int64_t memory_bytes)
{
    struct rlimit limit;
    struct sysinfo machine;
    if (memory_bytes < 0)
        return 0;
    if (getrlimit(RLIMIT_STACK, &limit) < 0 || sysinfo(&machine) < 0)
        return -1;
    bool can_be_reserved = (uint64_t)memory_bytes <= (uint64_t)machine.totalram * machine.mem_unit / 2;
    rlim_t wanted = can_be_reserved ? (rlim_t)memory_bytes : RLIM_INFINITY;
    limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    return setrlimit(RLIMIT_STACK, &limit);
}

int confine_load_filter(int fd)
{
    struct sock_filter instructions[BPF_MAXINSNS];
    ssize_t size = pread(fd, instructions, sizeof instructions, 0);
    if (size < 0)
        return -1;
    if (size == sizeof instructions) {
        errno = E2BIG;
        return -1;
    }
    struct sock_fprog program = {(unsigned short)((size_t)size / sizeof *instructions), instructions};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

void confine_act_as(uid_t id)
{
    int saved = errno;
    setfsgid(id);
    /* gVisor has no ids that are for files alone. Signals are checked against the real ones, which stay. */
    if (setfsuid(id) == -1) {
        (void)!setegid(id);
        (void)!seteuid(id);
    }
    errno = saved;
}

void confine_begin_as_user(void)
{
    confine_act_as(SANDBOX_UID);
}

void confine_end_as_user(void)
{
    int saved = errno;
    confine_act_as(getuid());
    /* A change of user resets the dumpable flag to the machine's default. */
    prctl(PR_SET_DUMPABLE, 0);
    errno = saved;
}

int confine_join(void)
{
    return join_cgroups() < 0 || setsid() < 0 ? -1 : 0;
}

int confine_self(int64_t memory_bytes)
{
    sigset_t none;
    sigemptyset(&none);
    if (confine_join() < 0 || raise_oom_score() < 0 || become_user() < 0)
        return -1;
    if (let_stack_grow(memory_bytes) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return -1;
    return inherited_fd_exists(AGENT_FD_FILTER) ? confine_load_filter(AGENT_FD_FILTER) : 0;
}
