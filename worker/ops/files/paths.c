#include "worker/ops/files/paths.h"

#include "common/alloc/alloc.h"
#include "common/linux/path.h"

static char *join(const char *folder, const char *rest)
{
    AUTO_FREE char *joined = alloc_printf("%s/%s", folder, rest ? rest : "");
    return path_normalise(joined);
}

char *path_in_sandbox(const struct sandbox_options *options, const char *path)
{
    if (path[0] != '/')
        return join(options->workdir, path);
    AUTO_FREE char *normal = path_normalise(path);
    const char *folder = "", *rest = NULL;
    for (size_t i = 0; i < options->mount_count; i++) {
        AUTO_FREE char *host_dir = join(options->mounts[i].host_dir, options->mounts[i].subpath);
        const char *within = path_beneath(host_dir, normal);
        if (within && (!rest || within > rest)) {
            folder = options->mounts[i].path;
            rest = within;
        }
    }
    return join(folder, rest ? rest : normal);
}

const char *path_find_overlap(const struct sandbox_options *options, const char *path)
{
    for (size_t i = 0; i < options->mount_count; i++)
        if (path_overlaps(options->mounts[i].path, path))
            return options->mounts[i].path;
    return path_overlaps(options->workdir, path) ? options->workdir : NULL;
}

char *path_confine(const char *path)
{
    if (path[0] == '/')
        return NULL;
    int depth = 0;
    for (const char *rest = path; depth >= 0 && *(rest += strspn(rest, "/"));) {
        struct slice part = {rest, strcspn(rest, "/")};
        depth += slice_is(part, "..") ? -1 : !slice_is(part, ".");
        rest += part.size;
    }
    AUTO_FREE char *normal = path_normalise(path);
    return depth > 0 ? alloc_string(normal + 1) : NULL;
}
