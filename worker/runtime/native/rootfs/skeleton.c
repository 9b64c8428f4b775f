#include "worker/runtime/native/rootfs/skeleton.h"

#include "common/linux/mounts.h"
#include "worker/runtime/driver/kernel_limits.h"

#include <stdio.h>

#define CPU_FOLDER "sys/devices/system/cpu"

enum {
    USUAL_CORES = 1,
};

const char *const skeleton_mount_points[] = {
    "proc", "sys", "dev", "run", "." AGENT_CODE_DIR, "." AGENT_DISK_DIR, "home", "." SANDBOX_HOME, NULL,
};

/* libc counts the CPUs here, and pools that start a process for each of the host's would pass `pids`. */
static int describe_cpus(int cores, struct error *error)
{
    char online[32];
    snprintf(online, sizeof online, "0-%d\n", cores - 1);
    if (make_folders(CPU_FOLDER, error) < 0)
        return -error->number;
    return make_file(CPU_FOLDER "/online", 0444, slice_of(online), error);
}

int skeleton_build(int cores, struct error *error)
{
    for (const char *const *point = skeleton_mount_points; *point; point++)
        if (make_folders(*point, error) < 0)
            return -error->number;
    return describe_cpus(cores, error);
}

int skeleton_build_usual(struct error *error)
{
    return skeleton_build(USUAL_CORES, error) < 0 ? -error->number : make_folders("." DEFAULT_WORKDIR, error);
}

bool skeleton_is_usual(const struct blueprint *blueprint)
{
    const struct sandbox_spec *spec = blueprint->spec;
    return blueprint->lower_fd < 0 && blueprint->grafts.count == 0 && !spec_has_bundles(spec) &&
           strcmp(spec->workdir, DEFAULT_WORKDIR) == 0 &&
           kernel_limit_cores(spec->limits.of[LIMIT_CPUS]) == USUAL_CORES;
}
