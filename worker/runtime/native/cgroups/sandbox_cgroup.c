#include "worker/runtime/native/cgroups/sandbox_cgroup.h"

#include "common/linux/kernel_file.h"
#include "worker/runtime/driver/kernel_limits.h"
#include "worker/runtime/native/cgroups/tenant_cgroups.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

_Static_assert((int)CONTROLLER_COUNT <= (int)AGENT_MAX_JOIN_FDS, "each may be a hierarchy of its own");

/* The counters that the agent reads. */
static const struct cgroup_counter {
    enum agent_fd fd;
    enum controller controller;
    const char *v1_file, *v2_file;
} counters[] = {
    {AGENT_FD_CPU_USAGE, CONTROLLER_CPUACCT, "cpuacct.usage", NULL},
    {AGENT_FD_CPU_STAT, CONTROLLER_CPUACCT, "cpuacct.stat", "cpu.stat"},
    {AGENT_FD_MEMORY_STAT, CONTROLLER_MEMORY, "memory.stat", "memory.stat"},
    {AGENT_FD_MEMORY_PEAK, CONTROLLER_MEMORY, "memory.max_usage_in_bytes", "memory.peak"},
    {AGENT_FD_MEMORY_EVENTS, CONTROLLER_MEMORY, "memory.oom_control", "memory.events"},
    {AGENT_FD_PIDS_EVENTS, CONTROLLER_PIDS, "pids.events", "pids.events"},
};

void sandbox_cgroup_name(const char *tenant, uint64_t number, char name[CGROUP_NAME_SIZE])
{
    char parent[TENANT_CGROUP_NAME_SIZE];
    snprintf(name, CGROUP_NAME_SIZE, "%s/%" PRIu64, tenant_cgroup_name(tenant, parent), number);
}

bool sandbox_cgroup_measure_cpu(const struct cgroup_tree *tree, const char *name, struct cpu_count *count)
{
    const struct worker_cgroup *group = cgroup_tree_find(tree, CONTROLLER_CPUACCT);
    AUTO_CLOSE int folder = worker_cgroup_open(group, name, &(struct error){0});
    char stat[PROC_FILE_SIZE], usage[PROC_FILE_SIZE];
    cgroup_file_read(folder, group->unified ? "cpu.stat" : "cpuacct.stat", stat);
    *count = (struct cpu_count){
        .total_us = group->unified
                        ? proc_file_number(stat, "usage_usec ")
                        : proc_file_number(cgroup_file_read(folder, "cpuacct.usage", usage), "") / 1000,
        .user = proc_file_number(stat, group->unified ? "user_usec " : "user "),
        .system = proc_file_number(stat, group->unified ? "system_usec " : "system "),
    };
    return *stat != '\0';
}

static int write_number(int folder, const char *file, int64_t number, struct error *error)
{
    return kernel_file_write(folder, file, error, "%" PRId64, number);
}

static int unless_absent(int result)
{
    return result == -ENOENT ? 0 : result;
}

static int limit_memory_v1(int folder, int64_t bytes, struct error *error)
{
    /* The limit with swap must never be the lower one, so it is lowered last and raised first. */
    bool raising = write_number(folder, "memory.limit_in_bytes", bytes, error) < 0;
    if (raising && error->number != EINVAL)
        return -error->number;
    if (unless_absent(write_number(folder, "memory.memsw.limit_in_bytes", bytes, error)) < 0 ||
        (raising && write_number(folder, "memory.limit_in_bytes", bytes, error) < 0))
        return -error->number;
    return 0;
}

static int limit_memory_v2(int folder, int64_t bytes, struct error *error)
{
    if (write_number(folder, "memory.max", bytes, error) < 0)
        return -error->number;
    return unless_absent(write_number(folder, "memory.swap.max", 0, error));
}

static int limit_cpu_v1(int folder, struct cpu_quota cpu, bool is_new, struct error *error)
{
    bool has_period = is_new && cpu.period_us == KERNEL_CPU_PERIOD_US;
    if (!has_period && write_number(folder, "cpu.cfs_period_us", cpu.period_us, error) < 0)
        return -error->number;
    /* v1 refuses a quota above an ancestor's. Without a quota, the cgroup gets the ancestor's. */
    int result = write_number(folder, "cpu.cfs_quota_us", cpu.quota_us, error);
    return result == -EINVAL ? write_number(folder, "cpu.cfs_quota_us", -1, error) : result;
}

static int limit_cpu_v2(int folder, struct cpu_quota cpu, struct error *error)
{
    return kernel_file_write(folder, "cpu.max", error, "%" PRId64 " %" PRId64, cpu.quota_us, cpu.period_us);
}

static int write_limits(const struct worker_cgroup *group, int folder, const struct limits *limits,
                        bool is_new, struct error *error)
{
    const struct cpu_quota cpu = kernel_limit_cpu_quota(limits->of[LIMIT_CPUS]);
    if ((group->controllers & CONTROLLER_BIT(CONTROLLER_MEMORY)) &&
        (group->unified ? limit_memory_v2 : limit_memory_v1)(folder, kernel_limit_memory_bytes(limits),
                                                             error) < 0)
        return -error->number;
    if ((group->controllers & CONTROLLER_BIT(CONTROLLER_CPU)) &&
        (group->unified ? limit_cpu_v2(folder, cpu, error) : limit_cpu_v1(folder, cpu, is_new, error)) < 0)
        return -error->number;
    if (group->controllers & CONTROLLER_BIT(CONTROLLER_PIDS))
        return write_number(folder, "pids.max", limits->of[LIMIT_PIDS], error);
    return 0;
}

int sandbox_cgroup_set_limits(const struct cgroup_tree *tree, const char *name, const struct limits *limits,
                              struct error *error)
{
    for (size_t i = 0; i < tree->count; i++) {
        AUTO_CLOSE int folder = worker_cgroup_open(&tree->groups[i], name, error);
        if (folder < 0 || write_limits(&tree->groups[i], folder, limits, false, error) < 0)
            return -error->number;
    }
    return 0;
}

static int open_counters(const struct worker_cgroup *group, int folder, int fds[AGENT_FD_END],
                         struct error *error)
{
    for (size_t i = 0; i < LENGTH_OF(counters); i++) {
        const struct cgroup_counter *counter = &counters[i];
        const char *file = group->unified ? counter->v2_file : counter->v1_file;
        if (!file || !(group->controllers & CONTROLLER_BIT(counter->controller)))
            continue;
        /* On v2 the peak exists from Linux 5.19, and can be reset from 6.12. */
        bool is_peak = counter->fd == AGENT_FD_MEMORY_PEAK;
        int fd = is_peak ? openat(folder, file, O_RDWR | O_CLOEXEC) : -1;
        fds[counter->fd] = fd >= 0 ? fd : openat(folder, file, O_RDONLY | O_CLOEXEC);
        if (fds[counter->fd] < 0 && !(is_peak && errno == ENOENT))
            return error_errno(error, "cannot open %s", file);
    }
    return 0;
}

/* To clone into a cgroup one must be able to write its cgroup.procs, and that of the common ancestor. */
static int hand_over(int folder, const char *procs, uid_t uid, struct error *error)
{
    if (uid != getuid() && fchownat(folder, procs, uid, (gid_t)-1, 0) < 0)
        return error_errno(error, "cannot hand over %s", procs);
    return 0;
}

int sandbox_cgroup_prepare(const struct cgroup_tree *tree, uid_t agent_uid, struct error *error)
{
    const struct worker_cgroup *group = cgroup_tree_unified(tree);
    if (group && (hand_over(group->fd, "cgroup.procs", agent_uid, error) < 0 ||
                  hand_over(group->fd, CGROUP_SANDBOXES "/cgroup.procs", agent_uid, error) < 0))
        return -error->number;
    return 0;
}

/* On v1 a cgroup inherits that the killer is off, but a sandbox's own limit needs it. */
static int turn_killer_on(const struct worker_cgroup *group, int folder, struct error *error)
{
    bool is_off = !group->unified && (group->controllers & CONTROLLER_BIT(CONTROLLER_MEMORY));
    return is_off ? write_number(folder, "memory.oom_control", 0, error) : 0;
}

/* A memory cgroup stays charged for pages that outlive its subprocesses, and v2 cannot rename a cgroup. */
static bool is_reusable(const struct worker_cgroup *group)
{
    return !group->unified && !(group->controllers & CONTROLLER_BIT(CONTROLLER_MEMORY));
}

/* The worker charges a sandbox for its cgroup's whole count, so the count must be 0 before the new name
 * shows. */
static int reset_cpu_count(const struct worker_cgroup *group, const char *name, struct error *error)
{
    if (!(group->controllers & CONTROLLER_BIT(CONTROLLER_CPUACCT)))
        return 0;
    AUTO_CLOSE int folder = worker_cgroup_open(group, name, error);
    return folder < 0 ? folder : write_number(folder, "cpuacct.usage", 0, error);
}

int sandbox_cgroup_create(const struct cgroup_tree *tree, const char *name, const char *reused,
                          const struct limits *limits, uid_t agent_uid, int fds[AGENT_FD_END],
                          struct error *error)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct worker_cgroup *group = &tree->groups[i];
        char path[CGROUP_PATH_SIZE], old_path[CGROUP_PATH_SIZE];
        worker_cgroup_path(group, name, path);
        const bool is_renamed =
            reused && is_reusable(group) && reset_cpu_count(group, reused, error) == 0 &&
            renameat(group->fd, worker_cgroup_path(group, reused, old_path), group->fd, path) == 0;
        if (!is_renamed && mkdirat(group->fd, path, 0755) < 0)
            return error_errno(error, "cannot make a cgroup in %s", group->parent_path);
        AUTO_CLOSE int folder = worker_cgroup_open(group, name, error);
        if (folder < 0 || turn_killer_on(group, folder, error) < 0 ||
            write_limits(group, folder, limits, true, error) < 0 ||
            open_counters(group, folder, fds, error) < 0)
            return -error->number;

        if (group->unified) {
            if (hand_over(folder, "cgroup.procs", agent_uid, error) < 0)
                return -error->number;
            fds[AGENT_FD_CGROUP] = TAKE_FD(folder);
            continue;
        }
        fds[AGENT_FD_JOIN + i] = openat(folder, "tasks", O_WRONLY | O_CLOEXEC);
        if (fds[AGENT_FD_JOIN + i] < 0)
            return error_errno(error, "cannot open the cgroup's tasks");
    }
    return 0;
}

bool sandbox_cgroup_remove(const struct cgroup_tree *tree, const char *name, bool retires)
{
    bool removed = true;
    char path[CGROUP_PATH_SIZE];
    for (const struct worker_cgroup *group = tree->groups; group < tree->groups + tree->count; group++)
        if (!(retires && is_reusable(group)))
            removed &= unlinkat(group->fd, worker_cgroup_path(group, name, path), AT_REMOVEDIR) == 0 ||
                       errno != EBUSY;
    return removed;
}
