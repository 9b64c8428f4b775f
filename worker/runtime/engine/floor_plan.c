#include "worker/runtime/engine/floor_plan.h"

#include "common/base/cleanup.h"
#include "common/linux/path.h"
#include "worker/guest/channel/launch.h"

#include <limits.h>
#include <string.h>

enum {
    MAX_PATH_SIZE = 1024,
};

static const char *const reserved[] = {"/proc",       "/sys",       "/dev",      AGENT_CODE_DIR,
                                       "/etc/passwd", "/etc/group", "/etc/hosts"};
static const char *const on_disk[] = {AGENT_DISK_DIR, SANDBOX_HOME, "/dev/shm"};

/* An empty working directory there would hide the image's programs. */
static const char *const programs[] = {"/usr/bin", "/usr/lib", "/bin",      "/sbin",
                                       "/lib",     "/lib64",   SANDBOX_HOME};

static const char *find_overlap(const char *path, const char *const *places, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!path[1] || path_beneath(places[i], path) || path_beneath(path, places[i]))
            return places[i];
    return NULL;
}

bool floor_plan_is_reserved(const char *path)
{
    return find_overlap(path, reserved, LENGTH_OF(reserved)) != NULL;
}

bool floor_plan_is_mounted(const struct sandbox_spec *spec, const char *path)
{
    for (size_t i = 0; i < spec->mount_count; i++)
        if (path_beneath(spec->mounts[i].path, path))
            return true;
    return false;
}

bool floor_plan_has_subpath(const struct sandbox_spec *spec)
{
    for (size_t i = 0; i < spec->mount_count; i++)
        if (spec->mounts[i].subpath)
            return true;
    return false;
}

bool floor_plan_has_writable_mount(const struct sandbox_spec *spec)
{
    for (size_t i = 0; i < spec->mount_count; i++)
        if (!spec->mounts[i].read_only)
            return true;
    return false;
}

bool floor_plan_workdir_is_apart(const struct sandbox_spec *spec)
{
    for (size_t i = 0; i < LENGTH_OF(on_disk); i++)
        if (path_beneath(on_disk[i], spec->workdir))
            return false;
    return !floor_plan_is_mounted(spec, spec->workdir);
}

/* Podman joins a mount's fields into one line and splits that again, so these could add options to it. */
static int check_text(const char *path, struct error *error)
{
    if (strlen(path) > MAX_PATH_SIZE)
        return error_set(error, ENAMETOOLONG, "it is longer than %d bytes", MAX_PATH_SIZE);
    for (const char *name = path; *name; name += strcspn(name, "/"))
        if (strcspn(++name, "/") > NAME_MAX)
            return error_set(error, ENAMETOOLONG, "a name in it is longer than %d bytes", NAME_MAX);
    if (strpbrk(path, ",:\"\r\n"))
        return error_set(error, EINVAL,
                         "on an engine, a path cannot have a comma, colon, quote or line break");
    return 0;
}

int floor_plan_check_workdir(const struct sandbox_spec *spec, struct error *error)
{
    if (check_text(spec->workdir, error) < 0)
        return -error->number;
    if (!floor_plan_workdir_is_apart(spec))
        return 0;
    const char *obstacle = find_overlap(spec->workdir, reserved, LENGTH_OF(reserved));
    if (obstacle || (obstacle = find_overlap(spec->workdir, programs, LENGTH_OF(programs))))
        return error_set(error, EINVAL, "it would be in, or would cover, the sandbox's %s", obstacle);
    return 0;
}

int floor_plan_check_mounts(const struct sandbox_spec *spec, struct error *error)
{
    for (const struct mount_spec *mount = spec->mounts; mount < spec->mounts + spec->mount_count; mount++) {
        if (check_text(mount->path, error) < 0 || check_text(mount->host_dir, error) < 0 ||
            (mount->subpath && check_text(mount->subpath, error) < 0))
            return -error->number;
        const char *obstacle = find_overlap(mount->path, reserved, LENGTH_OF(reserved));
        for (size_t i = 0; !obstacle && i < LENGTH_OF(on_disk); i++)
            obstacle = path_beneath(mount->path, on_disk[i]) ? on_disk[i] : NULL;
        if (obstacle)
            return error_set(error, EINVAL, "%s would be in, or would cover, the sandbox's %s", mount->path,
                             obstacle);

        /* The engine makes a mount point before the agent can check what it is making that in. */
        for (const struct mount_spec *outer = spec->mounts; outer < mount; outer++)
            if (floor_plan_has_subpath(spec) && path_beneath(outer->path, mount->path))
                return error_set(
                    error, EINVAL,
                    "%s is within %s, and on an engine volumes cannot nest where one has a subpath",
                    mount->path, outer->path);
    }
    return 0;
}
