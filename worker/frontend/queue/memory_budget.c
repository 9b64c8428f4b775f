#include "worker/frontend/queue/memory_budget.h"

#include "common/alloc/alloc.h"
#include "common/linux/kernel_file.h"

#include <fcntl.h>
#include <sys/param.h>

/* Lowers `least` to the limits of `cgroup` and its ancestors. It cuts `cgroup` on the way up. */
static int64_t apply_limits(int64_t least, const char *mount, char *cgroup, const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    for (char *end = strchr(cgroup, '\0'); end; end = strrchr(cgroup, '/')) {
        *end = '\0';
        AUTO_FREE char *path = alloc_printf("%s%s/%s", mount, cgroup, name);
        struct error ignored;
        kernel_file_read(AT_FDCWD, path, &text, &ignored);
        int64_t limit = strtoll(text.data, NULL, 10); /* 0 if the file is missing, or says "max" */
        least = limit > 0 ? MIN(least, limit) : least;
    }
    return least;
}

static int64_t usable_bytes(void)
{
    int64_t least = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    AUTO_BUFFER struct buffer cgroups = {0};
    struct error ignored;
    kernel_file_read(AT_FDCWD, "/proc/self/cgroup", &cgroups, &ignored);
    for (char *rest = cgroups.data, *line; (line = strsep(&rest, "\n"));) {
        char *path = strchr(line, '/');
        if (path && strncmp(line, "0::", 3) == 0)
            least = apply_limits(least, "/sys/fs/cgroup", path, "memory.max");
        else if (path && strstr(line, ":memory:"))
            least = apply_limits(least, "/sys/fs/cgroup/memory", path, "memory.limit_in_bytes");
    }
    return least;
}

int64_t memory_budget_mib(const struct settings *settings)
{
    int64_t mib = settings->memory_mib > 0 ? settings->memory_mib : usable_bytes() >> 20;
    return mib * settings->overcommit_percent / 100;
}
