/*
 * container_config.json has what all containers share. The agent starts as root with five capabilities, and
 * drops CHOWN and SETPCAP before it takes a frame. NetworkDisabled skips the slowest part of Docker's start;
 * the container still gets its own network namespace, with loopback.
 */
#include "worker/runtime/engine/container_config.h"

#include "common/alloc/alloc.h"
#include "common/linux/path.h"
#include "worker/runtime/driver/kernel_limits.h"
#include "worker/runtime/driver/mount_rules.h"

#include <inttypes.h>

#define CODE_DIR_OPTIONS "exec,size=128m" /* twice the largest record */
#define HOST_CGROUPS "/sys/fs/cgroup"
#define READ_ONLY_TMPFS "ro,size=4k"

enum {
    TENANT_GROUPS = 1024,
};

extern const char container_config_json[];

static json_t *host_config(const json_t *config, const char *name)
{
    return json_member(json_member(config, "HostConfig"), name);
}

static void set_host_config(json_t *config, const char *name, json_t *value)
{
    json_object_set_new(json_member(config, "HostConfig"), name, value);
}

static json_t *text(const char *bytes)
{
    return json_from_bytes(slice_of(bytes));
}

static void add_argument(json_t *config, const char *word, const char *value)
{
    json_array_append_new(json_member(config, "Cmd"), text(word));
    json_array_append_new(json_member(config, "Cmd"), text(value));
}

/*
 * A relative source is in the agent volume, and a relative target is in the agent's own folder. The bind is
 * not recursive, since a mount beneath it would stay writable.
 */
static void add_bind(json_t *config, const char *source, const char *target, bool read_only)
{
    json_array_append_new(host_config(config, "Mounts"),
                          json_pack("{ss so so sb s{sb}}", "Type", "bind", "Source", text(source), "Target",
                                    text(target), "ReadOnly", read_only, "BindOptions", "NonRecursive",
                                    true));
}

static void add_tmpfs(json_t *config, const char *path, const char *options)
{
    json_object_set_new(host_config(config, "Tmpfs"), path, json_string(options));
}

static json_t *new_config(const struct sandbox_spec *spec, const struct engine_traits *traits,
                          const char *mode)
{
    json_t *config = alloc_checked(json_loads(container_config_json, 0, NULL));
    json_object_set_new(config, "Image", text(spec->image));
    if (traits->oci_runtime)
        set_host_config(config, "Runtime", text(traits->oci_runtime));
    add_argument(config, AGENT_ARG_MODE, mode);
    return config;
}

static void add_volumes(json_t *config, const struct sandbox_spec *spec, bool is_check)
{
    int subpaths = 0;
    for (const struct mount_spec *mount = spec->mounts; mount < spec->mounts + spec->mount_count; mount++) {
        AUTO_FREE char *source =
            mount->subpath ? alloc_printf("%s/%s", mount->host_dir, mount->subpath) : NULL;
        if (!is_check)
            add_bind(config, source ? source : mount->host_dir, mount->path, mount->read_only);
        add_argument(config, AGENT_ARG_MOUNT, mount->path);
        if (mount->subpath) {
            AUTO_FREE char *whole = alloc_printf(AGENT_OWN_VOLUMES "/%d", subpaths++);
            add_bind(config, mount->host_dir, whole, mount->read_only || !is_check);
            add_argument(config, AGENT_ARG_SUBPATH, mount->subpath);
        }
    }
}

/* Podman knows no nr_inodes, and would fill the tmpfs with what the image has there. */
static void add_sized_tmpfs(json_t *config, const char *path, struct disk_size size,
                            const struct engine_traits *traits)
{
    AUTO_FREE char *options =
        traits->is_podman ? alloc_printf("exec,size=%" PRId64 ",notmpcopyup", size.bytes)
                          : alloc_printf("exec,size=%" PRId64 ",nr_inodes=%" PRId64, size.bytes, size.inodes);
    add_tmpfs(config, path, options);
}

static void add_disk(json_t *config, const struct sandbox_spec *spec, const struct engine_traits *traits)
{
    const char *const folders[] = {SANDBOX_SHM_DIR, AGENT_DISK_DIR, SANDBOX_HOME,
                                   mount_rules_workdir_needs_mount(spec) ? spec->workdir : NULL};
    struct disk_size size = kernel_limit_disk(&spec->limits);
    struct disk_size shm = {spec->shm_mib > 0 ? spec->shm_mib << 20 : size.bytes, size.inodes};
    for (size_t i = 0; i < LENGTH_OF(folders); i++) {
        if (!folders[i])
            continue;
        add_sized_tmpfs(config, folders[i], i == 0 ? shm : size, traits);
        add_argument(config, AGENT_ARG_DISK, folders[i]);
    }
    if (spec_has_bundles(spec)) {
        add_sized_tmpfs(config, AGENT_BUNDLE_DIR, size, traits);
        add_argument(config, AGENT_ARG_BUNDLES, AGENT_BUNDLE_DIR);
    }
    add_tmpfs(config, AGENT_CODE_DIR, CODE_DIR_OPTIONS);
}

static void add_agent_files(json_t *config, const struct sandbox_spec *spec)
{
    if (!spec->writable_root) {
        add_bind(config, "passwd", "/etc/passwd", true);
        add_bind(config, "group", "/etc/group", true);
    }
    add_bind(config, "hosts", "/etc/hosts", true);
    int cores = kernel_limit_cores(spec->limits.of[LIMIT_CPUS]);
    AUTO_FREE char *cpus = alloc_printf(CPU_LIST_FILE, cores);
    if (cores <= MAX_LISTED_CPUS)
        add_bind(config, cpus, AGENT_CPUS_FILE, true);
}

static void add_gpus(json_t *config, const char *const *gpus, const struct engine_traits *traits)
{
    AUTO_JSON json_t *indexes = json_array(), *names = json_array(), *devices = json_array(),
                     *requests = json_array();
    for (; gpus && *gpus; gpus++) {
        bool is_cdi = strchr(*gpus, '=') != NULL;
        AUTO_FREE char *name = alloc_printf("%s%s", is_cdi ? "" : "nvidia.com/gpu=", *gpus);
        if (traits->is_podman)
            json_array_append_new(devices, json_pack("{so}", "PathOnHost", text(name)));
        else
            json_array_append_new(is_cdi ? names : indexes, text(*gpus));
    }
    if (json_array_size(names) > 0)
        json_array_append_new(requests, json_pack("{ss sO}", "Driver", "cdi", "DeviceIDs", names));
    if (json_array_size(indexes) > 0)
        json_array_append_new(requests,
                              json_pack("{sO s[[s]]}", "DeviceIDs", indexes, "Capabilities", "gpu"));
    else /* Where NVIDIA's runtime is the default, an image's own variable would get it every GPU. */
        json_array_append_new(json_member(config, "Env"), json_string("NVIDIA_VISIBLE_DEVICES=void"));
    set_host_config(config, "Devices", json_incref(devices));
    set_host_config(config, "DeviceRequests", json_incref(requests));
}

/*
 * gVisor copies only the interfaces that are up, so Docker must bring loopback up. The agent measures the
 * sandbox through the host's cgroups.
 */
static void adapt_to_gvisor(json_t *config, const struct engine_traits *traits)
{
    json_object_del(config, "NetworkDisabled");
    add_argument(config, AGENT_ARG_GVISOR, "yes");
    add_bind(config, traits->has_cgroup_v2 ? HOST_CGROUPS : HOST_CGROUPS "/" AGENT_CGROUP_CPU,
             AGENT_OWN_CGROUPS "/" AGENT_CGROUP_CPU, true);
    add_bind(config, traits->has_cgroup_v2 ? HOST_CGROUPS : HOST_CGROUPS "/" AGENT_CGROUP_MEMORY,
             AGENT_OWN_CGROUPS "/" AGENT_CGROUP_MEMORY, true);
}

static const char *seccomp_file_for(const struct sandbox_spec *spec)
{
    for (size_t i = 0; i < spec->mount_count; i++)
        if (!spec->mounts[i].read_only)
            return VOLUME_SECCOMP_FILE;
    return SECCOMP_FILE;
}

static void add_tunnel_sysctls(json_t *config)
{
    json_t *sysctls = alloc_checked(json_object());
    for (size_t i = 0; i < LENGTH_OF(tunnel_sysctls); i++)
        json_object_set_new(sysctls, tunnel_sysctls[i].name, text(tunnel_sysctls[i].value));
    set_host_config(config, "Sysctls", sysctls);
}

/*
 * The scheduler shares the CPUs equally among parent cgroups, so each tenant has one, beneath the engine's
 * usual parent. No engine removes a parent. So the tenant's digest picks one of a fixed number, which is then
 * also the same for every worker of the engine. A rootless Podman with cgroupfs may not make the parent, and
 * ignores only a direct child of its usual one.
 */
static void add_tenant_cgroup(json_t *config, const char *tenant, const struct engine_traits *traits)
{
    AUTO_FREE char *digits = alloc_printf("%.4s", tenant);
    const unsigned long group = strtoul(digits, NULL, 16) % TENANT_GROUPS;
    set_host_config(
        config, "CgroupParent",
        traits->uses_systemd
            ? json_sprintf("%s-sandq-tenant%lu.slice", traits->is_podman ? "machine" : "system", group)
            : json_sprintf("/%s/sandq-tenant%lu", traits->is_podman ? "libpod_parent" : "docker", group));
}

json_t *config_for_sandbox(const struct sandbox_spec *spec, const struct engine_traits *traits)
{
    json_t *config =
        new_config(spec, traits, spec->writable_root ? AGENT_MODE_WRITABLE : AGENT_MODE_READ_ONLY);
    set_host_config(config, "ReadonlyRootfs", json_boolean(!spec->writable_root));
    if (spec->tenant && traits->has_cpu_cgroup)
        add_tenant_cgroup(config, spec->tenant, traits);
    if (spec->has_tunnels)
        add_tunnel_sysctls(config);
    if (traits->allows_unenforced)
        add_argument(config, AGENT_ARG_UNMETERED, "allowed");
    if (traits->is_gvisor)
        adapt_to_gvisor(config, traits);
    /* Under gVisor the agent cannot tell a GPU's libraries from what mounts.conf adds. */
    if (traits->is_podman && !(traits->is_gvisor && spec->gpus && *spec->gpus))
        add_argument(config, AGENT_ARG_PODMAN, "yes");
    add_argument(config, AGENT_ARG_WORKDIR, spec->workdir);
    add_argument(config, AGENT_ARG_FILTER, seccomp_file_for(spec));
    add_disk(config, spec, traits);
    add_agent_files(config, spec);
    add_volumes(config, spec, false);
    add_gpus(config, spec->gpus, traits);
    return config;
}

json_t *config_for_path_check(const struct sandbox_spec *spec, const struct engine_traits *traits)
{
    json_t *config = new_config(spec, traits, AGENT_MODE_CHECK);
    add_volumes(config, spec, true);
    if (mount_rules_workdir_needs_mount(spec))
        add_argument(config, AGENT_ARG_MOUNT, spec->workdir);
    add_gpus(config, NULL, traits);
    return config;
}

const char *config_image(const json_t *config)
{
    return json_member_string(config, "Image");
}

/* The next value of `word` among the agent's arguments, from `*at` on. */
static const char *next_argument(const json_t *config, const char *word, size_t *at)
{
    const json_t *arguments = json_member(config, "Cmd");
    while (*at < json_array_size(arguments)) {
        *at += 2;
        if (slice_is(json_slice(json_array_get(arguments, *at - 2)), word))
            return json_string_value(json_array_get(arguments, *at - 1));
    }
    return NULL;
}

static bool has_mount_at(const json_t *config, const char *path)
{
    size_t at = 0;
    for (const char *mount; (mount = next_argument(config, AGENT_ARG_MOUNT, &at));)
        if (strcmp(mount, path) == 0)
            return true;
    return json_member(host_config(config, "Tmpfs"), path) != NULL;
}

static json_t *declared_volumes(const json_t *image)
{
    return json_member(json_member(image, "Config"), "Volumes");
}

int config_check_image(const json_t *config, const json_t *image, struct error *error)
{
    const char *path;
    const json_t *unused;
    json_object_foreach (declared_volumes(image), path, unused) {
        if (next_argument(config, AGENT_ARG_SUBPATH, &(size_t){0}))
            return error_set(error, EINVAL, "an image that declares a VOLUME cannot be given a subpath");
        if (path[0] != '/' || strstr(path, "/..") || strpbrk(path, ",:") ||
            (mount_rules_find_reserved(RULES_ENGINE, path) && strcmp(path, "/run") != 0))
            return error_set(error, EINVAL, "the image declares a VOLUME at %s", path);
    }
    return 0;
}

static void make_absolute(json_t *mount, const char *field, const char *folder)
{
    const char *path = json_member_string(mount, field);
    if (path[0] != '/')
        json_object_set_new(mount, field, json_sprintf("%s/%s", folder, path));
}

/* If the agent is given the argument `word`, adds a folder that only the agent can read. */
static void add_private_folder(json_t *config, const char *word, const char *own_dir, const char *name)
{
    AUTO_FREE char *path = alloc_printf("%s/%s", own_dir, name);
    if (next_argument(config, word, &(size_t){0}))
        add_tmpfs(config, path, "mode=700,size=4k");
}

static void add_agent_volume(json_t *config, const struct agent_volume *volume, const char *own_dir)
{
    add_argument(config, AGENT_ARG_OWN, own_dir);
    json_object_set_new(config, "Entrypoint",
                        json_pack("[s+]", own_dir, "/" AGENT_OWN_FILES "/" AGENT_PROGRAM_FILE));
    set_host_config(config, "Binds",
                    json_pack("[o]", json_sprintf("%s:%s/" AGENT_OWN_FILES ":ro", volume->name, own_dir)));
    add_private_folder(config, AGENT_ARG_SUBPATH, own_dir, AGENT_OWN_VOLUMES);
    add_private_folder(config, AGENT_ARG_GVISOR, own_dir, AGENT_OWN_CGROUPS);
    size_t i;
    json_t *mount;
    json_array_foreach (host_config(config, "Mounts"), i, mount) {
        make_absolute(mount, "Source", volume->host_dir);
        make_absolute(mount, "Target", own_dir);
    }
}

static void add_masked_paths(json_t *config, const json_t *paths)
{
    json_t *masked = host_config(config, "MaskedPaths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        json_t *path = json_array_get(paths, i);
        bool is_new = true;
        for (size_t j = 0; is_new && j < json_array_size(masked); j++)
            is_new = !json_equal(json_array_get(masked, j), path);
        if (is_new)
            json_array_append(masked, path);
    }
}

/* Podman leaves out a mount of its own wherever the container has another. */
static void add_mask(json_t *config, const char *where)
{
    bool is_folder = where[strlen(where) - 1] == '/';
    AUTO_FREE char *path = alloc_copy(where, strlen(where) - is_folder);
    if (has_mount_at(config, path))
        return;
    add_argument(config, AGENT_ARG_MASK, path);
    if (is_folder)
        add_tmpfs(config, path, READ_ONLY_TMPFS ",notmpcopyup");
    else
        add_bind(config, EMPTY_FILE, path, true);
}

json_t *config_complete(const json_t *base, const json_t *image, const struct agent_volume *volume,
                        const char *own_dir, json_t *masks)
{
    json_t *config = alloc_checked(json_deep_copy(base));
    const char *path;
    const json_t *unused;
    json_object_foreach (masks, path, unused)
        add_mask(config, path);
    add_agent_volume(config, volume, own_dir);
    add_masked_paths(config, volume->masked_paths);

    /* Each VOLUME would otherwise become a writable folder of any size on the host's disk. */
    json_object_foreach (declared_volumes(image), path, unused) {
        if (!has_mount_at(config, path))
            add_tmpfs(config, path, READ_ONLY_TMPFS);
    }
    return config;
}

bool config_error_names_volume(const json_t *config, const char *message)
{
    size_t i;
    const json_t *mount;
    json_array_foreach (host_config(config, "Mounts"), i, mount) {
        const char *source = json_member_string(mount, "Source");
        if (source[0] == '/' && !path_beneath(HOST_CGROUPS, source) && strstr(message, source))
            return true;
    }
    return false;
}
