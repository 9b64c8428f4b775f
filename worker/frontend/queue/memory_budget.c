#include "worker/frontend/queue/memory_budget.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* INT64_MAX where the file is missing, or says "max". */
static int64_t read_limit(const char *mount, const char *cgroup, const char *name)
{
    AUTO_FREE char *path = alloc_printf("%s%s/%s", mount, cgroup, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return INT64_MAX;
    char text[32];
    int64_t bytes = fgets(text, sizeof text, file) ? strtoll(text, NULL, 10) : 0;
    fclose(file);
    return bytes > 0 ? bytes : INT64_MAX;
}

/* Cuts `cgroup` short as it goes up. */
static int64_t least_limit_above(const char *mount, char *cgroup, const char *name)
{
    int64_t least = read_limit(mount, cgroup, name);
    for (char *slash; (slash = strrchr(cgroup, '/'));) {
        *slash = '\0';
        int64_t limit = read_limit(mount, cgroup, name);
        least = MIN(least, limit);
    }
    return least;
}

static int64_t usable_bytes(void)
{
    int64_t least = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    FILE *cgroups = fopen("/proc/self/cgroup", "re");
    if (!cgroups)
        return least;
    for (char line[PATH_MAX]; fgets(line, sizeof line, cgroups);) {
        line[strcspn(line, "\n")] = '\0';
        char *path = strchr(line, '/');
        int64_t limit = INT64_MAX;
        if (path && strncmp(line, "0::", 3) == 0)
            limit = least_limit_above("/sys/fs/cgroup", path, "memory.max");
        else if (path && strstr(line, ":memory:"))
            limit = least_limit_above("/sys/fs/cgroup/memory", path, "memory.limit_in_bytes");
        least = MIN(least, limit);
    }
    fclose(cgroups);
    return least;
}

int64_t memory_budget_mib(const struct settings *settings)
{
    int64_t mib = settings->memory_mib > 0 ? settings->memory_mib : usable_bytes() >> 20;
    return mib * settings->overcommit_percent / 100;
}
