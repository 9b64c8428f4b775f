#include "worker/runtime/engine/engine_info.h"

#include "common/protocol/limits.h"

#include <string.h>

static const struct {
    const char *feature, *controller;
    unsigned limits;
} features[] = {
    {"MemoryLimit", "memory", LIMIT_BIT(LIMIT_MEMORY_MIB)},
    {"CpuCfsQuota", "cpu", LIMIT_BIT(LIMIT_CPUS) | LIMIT_BIT(LIMIT_CPU_MS)},
    {"PidsLimit", "pids", LIMIT_BIT(LIMIT_PIDS)},
};

unsigned engine_info_unenforced(const json_t *info)
{
    unsigned unenforced = 0;
    for (size_t i = 0; i < LENGTH_OF(features); i++)
        if (!json_is_true(json_member(info, features[i].feature)))
            unenforced |= features[i].limits;
    return unenforced;
}

static bool has_controller(const json_t *libpod_info, const char *name)
{
    const json_t *controllers = json_member(json_member(libpod_info, "host"), "cgroupControllers");
    for (size_t i = 0; i < json_array_size(controllers); i++)
        if (slice_is(json_slice(json_array_get(controllers, i)), name))
            return true;
    return false;
}

unsigned engine_info_unenforced_by_podman(const json_t *libpod_info)
{
    unsigned unenforced = 0;
    for (size_t i = 0; i < LENGTH_OF(features); i++)
        if (!has_controller(libpod_info, features[i].controller))
            unenforced |= features[i].limits;
    return unenforced;
}

static bool names_gvisor(const char *text)
{
    return text && (strstr(basename(text), "runsc") || strcasestr(basename(text), "gvisor"));
}

bool engine_info_is_gvisor(const json_t *info, const char *oci_runtime)
{
    const char *name = oci_runtime ? oci_runtime : json_string_value(json_member(info, "DefaultRuntime"));
    if (!name)
        return false;
    const json_t *runtime = json_member(json_member(info, "Runtimes"), name);
    return names_gvisor(name) || names_gvisor(json_string_value(json_member(runtime, "path"))) ||
           names_gvisor(json_string_value(json_member(runtime, "runtimeType")));
}
