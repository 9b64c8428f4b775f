/* This reads the device nodes and mounts of a Container Device Interface (CDI) spec, and runs no hook. */
#include "worker/runtime/native/rootfs/gpu.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <fcntl.h>
#include <glob.h>
#include <jansson.h>

static bool has_path(const struct detached_mounts *mounts, const char *path)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (strcmp(mounts->items[i].path, path) == 0)
            return true;
    return false;
}

static int add_file(struct detached_mounts *mounts, const char *source, const char *path,
                    enum mount_access access, struct error *error)
{
    if (!source || !path || *source != '/' || *path != '/')
        return error_set(error, EINVAL, "its CDI spec has an entry without an absolute path");
    /* Several GPUs share their driver. */
    if (has_path(mounts, path))
        return 0;
    AUTO_CLOSE int fd = open(source, O_PATH | O_CLOEXEC);
    int tree = fd < 0 ? error_errno(error, "cannot open it") : detached_mount_copy(fd, access, error);
    if (tree < 0 || detached_mounts_add(mounts, tree, path, access, error) < 0)
        return error_wrap(error, "%s", source);
    return 0;
}

static int add_by_index(struct detached_mounts *mounts, const char *index, struct error *error)
{
    /* The driver makes these only once something has used them. */
    static const char *const optional[] = {"/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"};
    AUTO_FREE char *node = alloc_printf("/dev/nvidia%s", index);
    if (add_file(mounts, node, node, ACCESS_DEVICE, error) < 0 ||
        add_file(mounts, "/dev/nvidiactl", "/dev/nvidiactl", ACCESS_DEVICE, error) < 0)
        return -error->number;
    for (size_t i = 0; i < LENGTH_OF(optional); i++)
        if (add_file(mounts, optional[i], optional[i], ACCESS_DEVICE, error) < 0 && error->number != ENOENT)
            return -error->number;
    return 0;
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int add_edits(struct detached_mounts *mounts, const json_t *owner, struct error *error)
{
    const json_t *edits = json_object_get(owner, "containerEdits");
    const json_t *nodes = json_object_get(edits, "deviceNodes"), *files = json_object_get(edits, "mounts");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *path = text_of(node, "path"), *source = text_of(node, "hostPath");
        if (add_file(mounts, source && *source ? source : path, path, ACCESS_DEVICE, error) < 0)
            return -error->number;
    }
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *mount = json_array_get(files, i);
        if (add_file(mounts, text_of(mount, "hostPath"), text_of(mount, "containerPath"), ACCESS_READ_ONLY,
                     error) < 0)
            return -error->number;
    }
    return 0;
}

static const json_t *find_device(const json_t *spec, const char *name)
{
    const char *equals = strchr(name, '='), *kind = text_of(spec, "kind");
    if (!kind || !slice_is((struct slice){name, (size_t)(equals - name)}, kind))
        return NULL;
    const json_t *devices = json_object_get(spec, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (slice_is(slice_of(text_of(json_array_get(devices, i), "name")), equals + 1))
            return json_array_get(devices, i);
    return NULL;
}

static int add_by_cdi_name(struct detached_mounts *mounts, const char *name, const char *const *folders,
                           size_t count, struct error *error)
{
    /* A later folder takes precedence. */
    while (count-- > 0) {
        AUTO_FREE char *pattern = alloc_printf("%s/*.json", folders[count]);
        CLEANUP(globfree) glob_t files = {0};
        glob(pattern, 0, NULL, &files);
        for (size_t i = 0; i < files.gl_pathc; i++) {
            json_auto_t *spec = json_load_file(files.gl_pathv[i], 0, NULL);
            const json_t *device = find_device(spec, name);
            if (device)
                return add_edits(mounts, spec, error) < 0 ? -error->number : add_edits(mounts, device, error);
        }
    }
    return error_set(error, ENOENT, "no valid CDI spec in JSON has it (YAML is not read)");
}

int gpu_add(struct detached_mounts *mounts, const char *name, const struct setting_list *cdi_dirs,
            struct error *error)
{
    static const char *const usual_dirs[] = {"/etc/cdi", "/var/run/cdi"};
    if (name[strspn(name, "0123456789")] == '\0')
        return add_by_index(mounts, name, error);
    if (!strchr(name, '='))
        return error_set(error, EINVAL, "that is neither an index nor a CDI name");
    if (cdi_dirs->count == 0)
        return add_by_cdi_name(mounts, name, usual_dirs, LENGTH_OF(usual_dirs), error);
    return add_by_cdi_name(mounts, name, (const char *const *)cdi_dirs->items, cdi_dirs->count, error);
}
