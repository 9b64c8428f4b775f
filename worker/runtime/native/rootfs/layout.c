#include "worker/runtime/native/rootfs/layout.h"

#include "common/base/cleanup.h"
#include "common/linux/beneath.h"
#include "common/linux/path.h"
#include "worker/guest/channel/launch.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

bool layout_is_scratch(const char *path)
{
    return path_beneath(AGENT_DISK_DIR, path) || path_beneath(SANDBOX_HOME, path) ||
           path_beneath(LAYOUT_SHM, path);
}

static int check_path(const char *path, struct error *error)
{
    static const char *const reserved[] = {"/proc", "/sys", "/dev", AGENT_CODE_DIR, SANDBOX_HOME};
    if (strlen(path) > LAYOUT_MAX_PATH)
        return error_set(error, ENAMETOOLONG, "it is longer than %d bytes", LAYOUT_MAX_PATH);
    for (const char *name = path; *name; name += strcspn(name, "/"))
        if (strcspn(++name, "/") > NAME_MAX)
            return error_set(error, ENAMETOOLONG, "a name in it is longer than %d bytes", NAME_MAX);
    if (layout_is_scratch(path))
        return 0;
    for (size_t i = 0; i < LENGTH_OF(reserved); i++)
        if (path_beneath(reserved[i], path) || path_beneath(path, reserved[i]))
            return error_set(error, EINVAL, "it would be in, or would cover, the sandbox's %s", reserved[i]);
    return 0;
}

int layout_check_workdir(const struct stage *stage, const char *workdir, struct error *error)
{
    for (size_t i = 0; i < stage->count; i++)
        if (strcmp(stage->entries[i].name, workdir + 1) == 0)
            return error_set(error, EINVAL, "it would cover the sandbox's %s", workdir);
    return check_path(workdir, error);
}

int layout_check_mount(const char *path, struct error *error)
{
    /* The agent finds the disk there, to measure and to resize it. */
    if (strcmp(path, AGENT_DISK_DIR) == 0)
        return error_set(error, EINVAL, "it would cover the sandbox's " AGENT_DISK_DIR);
    return check_path(path, error);
}

static bool is_missing_in_image(const struct stage *stage, const char *path)
{
    if (path_beneath("/dev", path))
        return false;
    for (size_t i = 0; i < stage->count; i++) {
        if (path_beneath(stage->entries[i].name, path + 1)) {
            AUTO_CLOSE int image = open(STAGE_IMAGE, O_PATH | O_DIRECTORY | O_CLOEXEC);
            AUTO_CLOSE int fd = beneath_open(image, path + 1, O_PATH, LINKS_ROOTED);
            return fd < 0;
        }
    }
    return false;
}

bool layout_needs_layers(const struct blueprint *blueprint)
{
    for (size_t i = 0; i < blueprint->grafts.count; i++)
        if (is_missing_in_image(blueprint->stage, blueprint->grafts.items[i].path))
            return true;
    return blueprint->spec->writable_root || is_missing_in_image(blueprint->stage, blueprint->spec->workdir);
}

const struct graft *layout_holder(const struct grafts *grafts, size_t count, const char *path)
{
    /* Parents come first. */
    while (count-- > 0)
        if (path_beneath(grafts->items[count].path, path))
            return &grafts->items[count];
    return NULL;
}
