#include "worker/runtime/engine/api/libpod.h"

#include "common/alloc/alloc.h"

#include <signal.h>

struct libpod_field {
    const char *docker, *podman;
};

static const struct libpod_field config_fields[] = {
    {"Image", "image"},
    {"Entrypoint", "entrypoint"},
    {"Cmd", "command"},
    {"Labels", "labels"},
    {"User", "user"},
    {"WorkingDir", "work_dir"},
    {"Hostname", "hostname"},
    {"OpenStdin", "stdin"},
    {"Healthcheck", "healthconfig"},
};

static const struct libpod_field host_fields[] = {
    {"MaskedPaths", "mask"}, {"AutoRemove", "remove"},          {"CapDrop", "cap_drop"},
    {"CapAdd", "cap_add"},   {"Runtime", "oci_runtime"},        {"ReadonlyRootfs", "read_only_filesystem"},
    {"Sysctls", "sysctl"},   {"CgroupParent", "cgroup_parent"},
};

static void copy_fields(json_t *to, const json_t *from, const struct libpod_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (json_member(from, fields[i].docker))
            json_object_set(to, fields[i].podman, json_member(from, fields[i].docker));
}

static json_t *split(const char *text, const char *separators)
{
    json_t *parts = json_array();
    AUTO_FREE char *copy = alloc_string(text);
    for (char *rest = copy, *part; (part = strsep(&rest, separators));)
        json_array_append_new(parts, json_string(part));
    return parts;
}

static json_t *mounts_of(const json_t *host)
{
    json_t *mounts = json_array();
    size_t i;
    const json_t *bind;
    json_array_foreach (json_member(host, "Mounts"), i, bind) {
        json_array_append_new(
            mounts, json_pack("{ss sO sO s[ssss]}", "type", "bind", "source", json_member(bind, "Source"),
                              "destination", json_member(bind, "Target"), "options", "bind", "nosuid",
                              "nodev", json_is_true(json_member(bind, "ReadOnly")) ? "ro" : "rw"));
    }
    const char *path;
    const json_t *options;
    json_object_foreach (json_member(host, "Tmpfs"), path, options) {
        json_array_append_new(mounts,
                              json_pack("{ss ss ss so}", "type", "tmpfs", "source", "tmpfs", "destination",
                                        path, "options", split(json_string_value(options), ",")));
    }
    return mounts;
}

/* Binds has at most one entry, which is VOLUME:PATH:MODE. */
static json_t *volumes_of(const json_t *host)
{
    const char *bind = json_string_value(json_array_get(json_member(host, "Binds"), 0));
    if (!bind)
        return json_array();
    AUTO_JSON json_t *parts = split(bind, ":");
    return json_pack("[{sO sO s[O]}]", "Name", json_array_get(parts, 0), "Dest", json_array_get(parts, 1),
                     "Options", json_array_get(parts, 2));
}

static json_t *devices_of(const json_t *host)
{
    json_t *devices = json_array(), *device;
    size_t i;
    json_array_foreach (json_member(host, "Devices"), i, device)
        json_array_append_new(devices, json_pack("{sO}", "path", json_member(device, "PathOnHost")));
    return devices;
}

static json_t *variables_of(const json_t *config)
{
    json_t *variables = json_object();
    for (size_t i = 0; i < json_array_size(json_member(config, "Env")); i++) {
        const char *name = json_string_value(json_array_get(json_member(config, "Env"), i));
        size_t size = strcspn(name, "=");
        json_object_setn_new(variables, name, size, json_string(name + size + 1));
    }
    return variables;
}

json_t *libpod_resources(const json_t *host)
{
    /* json_pack() fails on a NULL, which leaves out a limit that is not set. */
    json_t *memory =
        json_pack("{sO sO}", "limit", json_member(host, "Memory"), "swap", json_member(host, "MemorySwap"));
    json_t *cpu = json_pack("{sO sO}", "quota", json_member(host, "CpuQuota"), "period",
                            json_member(host, "CpuPeriod"));
    json_t *pids = json_pack("{sO}", "limit", json_member(host, "PidsLimit"));
    return alloc_checked(json_pack("{so* so* so*}", "memory", memory, "cpu", cpu, "pids", pids));
}

json_t *libpod_from_config(const json_t *config, const char *name)
{
    const json_t *host = json_member(config, "HostConfig");
    json_t *spec = alloc_checked(
        json_pack("{ss si sb ss ss s{ss} s{ss} s{ss} s{ss} s{ss}}", "name", name, "stop_signal", SIGKILL,
                  "no_new_privileges", true, "image_volume_mode", "ignore", "systemd", "false",
                  "log_configuration", "driver", "none", "netns", "nsmode", "none", "pidns", "nsmode",
                  "private", "ipcns", "nsmode", "private", "cgroupns", "nsmode", "private"));
    copy_fields(spec, config, config_fields, LENGTH_OF(config_fields));
    copy_fields(spec, host, host_fields, LENGTH_OF(host_fields));
    json_object_set_new(spec, "env", variables_of(config));
    json_object_set_new(spec, "mounts", mounts_of(host));
    json_object_set_new(spec, "volumes", volumes_of(host));
    json_object_set_new(spec, "devices", devices_of(host));
    json_object_set_new(spec, "resource_limits", libpod_resources(host));
    return spec;
}
