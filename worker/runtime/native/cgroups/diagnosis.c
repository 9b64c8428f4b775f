#include "worker/runtime/native/cgroups/diagnosis.h"

#include "common/linux/kernel_file.h"

#include <fcntl.h>
#include <sys/utsname.h>

extern const char native_remedy_v1[], native_remedy_v2[];

static const enum limit controller_limits[CONTROLLER_COUNT] = {
    [CONTROLLER_MEMORY] = LIMIT_MEMORY_MIB,
    [CONTROLLER_PIDS] = LIMIT_PIDS,
    [CONTROLLER_CPU] = LIMIT_CPUS,
    [CONTROLLER_CPUACCT] = LIMIT_CPU_MS,
};

/* Kernel settings that forbid user namespaces. */
static const struct {
    const char *path, *bad_value, *remedy;
} obstacles[] = {
    {"/proc/sys/user/max_user_namespaces", "0\n", "user.max_user_namespaces=65536"},
    {"/proc/sys/kernel/unprivileged_userns_clone", "0\n", "kernel.unprivileged_userns_clone=1"},
    {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n",
     "kernel.apparmor_restrict_unprivileged_userns=0"},
};

unsigned diagnosis_unenforced(const struct cgroup_tree *cgroups)
{
    unsigned limits = 0;
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if (!cgroup_tree_find(cgroups, i))
            limits |= LIMIT_BIT(controller_limits[i]);
    return limits;
}

int diagnosis_require_limits(const struct cgroup_tree *cgroups, struct error *error)
{
    AUTO_BUFFER struct buffer names = {0};
    const struct error *first = NULL;
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroup_tree_find(cgroups, i))
            continue;
        buffer_printf(&names, "%s%s", first ? ", " : "", limit_name(controller_limits[i]));
        first = first ? first : &cgroups->missing[i];
    }
    if (!first)
        return 0;
    return error_set(error, ENOTSUP,
                     "%s would not be enforced: %s. Give the worker cgroups, or pass --allow-unenforced",
                     buffer_slice(&names).data, first->message);
}

static void print_limit(const struct cgroup_tree *cgroups, enum limit limit, FILE *out)
{
    fprintf(out, "%-13s ", limit_name(limit));
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (controller_limits[i] != limit)
            continue;
        const struct worker_cgroup *group = cgroup_tree_find(cgroups, i);
        if (group)
            fprintf(out, "enforced, by cgroups v%d in %s\n", group->unified ? 2 : 1, group->parent_path);
        else
            fprintf(out, "NOT ENFORCED: %s\n", cgroups->missing[i].message);
        return;
    }
    fputs("enforced\n", out);
}

static void print_isolation_remedy(FILE *out)
{
    fputs("\nSandboxes need Linux 5.10 or newer, with user namespaces. In a container, the worker needs\n"
          "--privileged.\n",
          out);
    AUTO_BUFFER struct buffer value = {0};
    for (size_t i = 0; i < LENGTH_OF(obstacles); i++) {
        struct error absent;
        if (kernel_file_read(AT_FDCWD, obstacles[i].path, &value, &absent) == 0 &&
            strcmp(value.data, obstacles[i].bad_value) == 0)
            fprintf(out, "This machine restricts them. To allow them: sudo sysctl %s\n", obstacles[i].remedy);
    }
}

void diagnosis_print(const struct cgroup_tree *cgroups, const struct error *failure, FILE *out)
{
    struct utsname system = {0};
    uname(&system);
    fprintf(out, "%-13s native, %s, on Linux %s\n", "runtime", geteuid() == 0 ? "as root" : "rootless",
            system.release);
    if (failure) {
        fprintf(out, "%-13s NOT WORKING: %s\n", "isolation", failure->message);
        print_isolation_remedy(out);
        return;
    }
    fprintf(out, "%-13s working\n", "isolation");
    for (int limit = 0; limit <= LIMIT_OUTPUT_BYTES; limit++)
        print_limit(cgroups, limit, out);

    if (diagnosis_unenforced(cgroups)) {
        bool unified = access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0;
        fprintf(out, "\n%s\nTo run without those limits, pass --allow-unenforced.\n",
                unified ? native_remedy_v2 : native_remedy_v1);
    }
}
