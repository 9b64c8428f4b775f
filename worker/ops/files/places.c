#include "worker/ops/files/places.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/linux/path.h"

static char *join(const char *folder, const char *rest)
{
    AUTO_FREE char *joined = alloc_printf("%s/%s", folder, rest ? rest : "");
    return path_normalise(joined);
}

static void add_volume(struct file_places *places, const char *host_dir, const char *subpath,
                       const char *path)
{
    string_list_take(&places->host_dirs, join(host_dir, subpath));
    string_list_add(&places->paths, path);
}

struct file_places file_places_of(const struct allocation *allocation)
{
    const struct policy *policy = &allocation->executor->policy;
    struct file_places places = {.workdir = allocation->environment.workdir};
    const json_t *volumes = json_member(allocation->environment.fields, "volumes");
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *wanted = json_array_get(volumes, i);
        add_volume(&places,
                   policy_find_volume(policy, json_string_value(json_member(wanted, "name")))->host_dir,
                   json_string_value(json_member(wanted, "subpath")),
                   json_string_value(json_member(wanted, "path")));
    }
    for (size_t i = 0; i < policy->volume_count; i++)
        if (policy->volumes[i].path)
            add_volume(&places, policy->volumes[i].host_dir, NULL, policy->volumes[i].path);
    return places;
}

void file_places_release(struct file_places *places)
{
    string_list_release(&places->host_dirs);
    string_list_release(&places->paths);
}

char *file_places_resolve(const struct file_places *places, const char *path)
{
    if (path[0] != '/')
        return join(places->workdir, path);
    AUTO_FREE char *normal = path_normalise(path);
    const char *folder = "", *rest = NULL;
    for (size_t i = 0; i < places->paths.count; i++) {
        const char *within = path_beneath(places->host_dirs.items[i], normal);
        if (within && (!rest || within > rest)) {
            folder = places->paths.items[i];
            rest = within;
        }
    }
    return join(folder, rest ? rest : normal);
}

bool paths_overlap(const char *a, const char *b)
{
    return path_beneath(a, b) || path_beneath(b, a);
}

const char *file_places_overlap(const struct file_places *places, const char *path)
{
    for (size_t i = 0; i < places->paths.count; i++)
        if (paths_overlap(places->paths.items[i], path))
            return places->paths.items[i];
    return paths_overlap(places->workdir, path) ? places->workdir : NULL;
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
