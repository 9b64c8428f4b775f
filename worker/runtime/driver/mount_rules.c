#include "worker/runtime/driver/mount_rules.h"

#include "common/linux/path.h"

#include <limits.h>

#define IN_THE_WAY "%s would be in, or would cover, the sandbox's %s"

enum {
    MAX_PATH_BYTES = 1024, /* leaves most of PATH_MAX to the paths within */
};

static const char *const scratch[] = {AGENT_DISK_DIR, SANDBOX_HOME, SANDBOX_SHM_DIR, NULL};

static const struct {
    const char *reserved[8];
    const char *programs[8]; /* An empty working directory there would hide the image's programs. */
} paths[] = {
    [RULES_NATIVE] = {.reserved = {"/proc", "/sys", "/dev", AGENT_CODE_DIR, SANDBOX_HOME}},
    [RULES_ENGINE] = {{"/proc", "/sys", "/dev", AGENT_CODE_DIR, "/etc/passwd", "/etc/group", "/etc/hosts"},
                      {"/usr/bin", "/usr/lib", "/bin", "/sbin", "/lib", "/lib64", SANDBOX_HOME}},
};

static const char *find_overlap(const char *path, const char *const *list)
{
    while (*list && !path_overlaps(*list, path))
        list++;
    return *list;
}

const char *mount_rules_find_reserved(enum mount_rules rules, const char *path)
{
    return find_overlap(path, paths[rules].reserved);
}

bool mount_rules_is_scratch(const char *path)
{
    const char *folder = find_overlap(path, scratch);
    return folder && path_beneath(folder, path);
}

bool mount_rules_workdir_needs_mount(const struct sandbox_spec *spec)
{
    for (size_t i = 0; i < spec->mount_count; i++)
        if (path_beneath(spec->mounts[i].path, spec->workdir))
            return false;
    return !mount_rules_is_scratch(spec->workdir);
}

bool mount_rules_has_subpath(const struct sandbox_spec *spec)
{
    for (size_t i = 0; i < spec->mount_count; i++)
        if (spec->mounts[i].subpath)
            return true;
    return false;
}

static int check_text(enum mount_rules rules, const char *path, struct error *error)
{
    if (strlen(path) > MAX_PATH_BYTES)
        return error_set(error, ENAMETOOLONG, "it is longer than %d bytes", MAX_PATH_BYTES);
    for (const char *name = path; *name; name += strcspn(name, "/"))
        if (strcspn(++name, "/") > NAME_MAX)
            return error_set(error, ENAMETOOLONG, "a name in it is longer than %d bytes", NAME_MAX);
    /* Podman joins a mount's fields into one line and splits that again, so these could add options. */
    if (rules == RULES_ENGINE && strpbrk(path, ",:\"\r\n"))
        return error_set(error, EINVAL,
                         "on an engine, a path cannot have a comma, colon, quote or line break");
    return 0;
}

int mount_rules_check_workdir(enum mount_rules rules, const struct sandbox_spec *spec,
                              const char *const *image_names, struct error *error)
{
    const char *path = spec->workdir;
    for (; image_names && *image_names; image_names++)
        if (strcmp(*image_names, path + 1) == 0)
            return error_set(error, EINVAL, "it would cover the sandbox's %s", path);
    if (check_text(rules, path, error) < 0)
        return -error->number;
    if (rules == RULES_ENGINE ? !mount_rules_workdir_needs_mount(spec) : mount_rules_is_scratch(path))
        return 0;
    const char *obstacle =
        mount_rules_find_reserved(rules, path) ?: find_overlap(path, paths[rules].programs);
    return obstacle ? error_set(error, EINVAL, IN_THE_WAY, "it", obstacle) : 0;
}

static int check_native_volume(const char *path, struct error *error)
{
    /* The agent measures and resizes the disk through this folder. */
    if (strcmp(path, AGENT_DISK_DIR) == 0)
        return error_set(error, EINVAL, "it would cover the sandbox's " AGENT_DISK_DIR);
    const char *obstacle =
        mount_rules_is_scratch(path) ? NULL : mount_rules_find_reserved(RULES_NATIVE, path);
    return obstacle ? error_set(error, EINVAL, IN_THE_WAY, "it", obstacle) : 0;
}

int mount_rules_check_volume(enum mount_rules rules, const struct sandbox_spec *spec,
                             const struct mount_spec *volume, struct error *error)
{
    const char *path = volume->path;
    if (check_text(rules, path, error) < 0)
        return -error->number;
    if (rules == RULES_NATIVE)
        return check_native_volume(path, error);

    if (check_text(rules, volume->host_dir, error) < 0 || check_text(rules, volume->subpath ?: "", error) < 0)
        return -error->number;
    const char *obstacle = mount_rules_find_reserved(rules, path);
    for (const char *const *folder = scratch; !obstacle && *folder; folder++)
        obstacle = path_beneath(path, *folder) ? *folder : NULL;
    if (obstacle)
        return error_set(error, EINVAL, IN_THE_WAY, path, obstacle);
    for (const struct mount_spec *outer = spec->mounts; outer < volume; outer++)
        if (path_beneath(outer->path, path) && mount_rules_has_subpath(spec))
            return error_set(error, EINVAL,
                             "%s is within %s, and on an engine volumes cannot nest where one has a subpath",
                             path, outer->path);
    return 0;
}
