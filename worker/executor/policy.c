#include "worker/executor/policy.h"

#include "common/alloc/alloc.h"
#include "common/base/name.h"
#include "common/linux/path.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

/* Cuts ":ro" or ":rw" off `text`. */
static bool take_read_only(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon || (strcmp(colon, ":ro") != 0 && strcmp(colon, ":rw") != 0))
        return false;
    *colon = '\0';
    return colon[2] == 'o';
}

/* An engine's folders are on its own host, which may not be the worker's. */
static int resolve_folder(const struct settings *settings, const char *given, char **host_dir,
                          struct error *error)
{
    if (strcmp(settings->runtime, "native") != 0 && given[0] == '/') {
        *host_dir = path_normalise(given);
        return 0;
    }
    struct stat status;
    *host_dir = realpath(given, NULL);
    if (!*host_dir || stat(*host_dir, &status) < 0)
        return error_errno(error, "%s", given);
    return S_ISDIR(status.st_mode) ? 0 : error_set(error, ENOTDIR, "%s is not a folder", given);
}

static int add_volume(struct policy *policy, const char *declaration, struct error *error)
{
    AUTO_FREE char *text = alloc_string(declaration);
    bool read_only = take_read_only(text);
    size_t size = strspn(text, ALPHANUMERIC "._-");
    if (size == 0 || text[size] != '=' || text[size + 1] == '\0')
        return error_set(error, EINVAL,
                         "'%s' is not NAME=DIR[:ro], with a name of letters, digits, '.', '_' or '-'",
                         declaration);
    text[size] = '\0';
    if (policy_find_volume(policy, text))
        return error_set(error, EINVAL, "%s is declared twice", text);
    struct volume *volume = &policy->volumes[policy->volume_count++];
    *volume = (struct volume){.name = alloc_string(text), .read_only = read_only};
    return resolve_folder(policy->settings, text + size + 1, &volume->host_dir, error);
}

static int add_mount(struct policy *policy, const char *declaration, struct error *error)
{
    AUTO_FREE char *text = alloc_string(declaration);
    bool read_only = take_read_only(text);
    char *colon = strrchr(text, ':');
    if (!colon || colon == text || colon[1] != '/')
        return error_set(error, EINVAL, "'%s' is not HOST:GUEST[:ro], with an absolute GUEST", declaration);
    *colon = '\0';
    struct volume *volume = &policy->volumes[policy->volume_count++];
    *volume = (struct volume){.path = path_normalise(colon + 1), .read_only = read_only};
    return resolve_folder(policy->settings, text, &volume->host_dir, error);
}

int policy_open(struct policy *policy, const struct settings *settings, struct error *error)
{
    *policy = (struct policy){
        .settings = settings,
        .volumes = alloc_zeroed(settings->volume.count + settings->mount.count, sizeof *policy->volumes),
    };
    for (size_t i = 0; i < settings->volume.count; i++)
        if (add_volume(policy, settings->volume.items[i], error) < 0)
            return error_wrap(error, "--volume");
    for (size_t i = 0; i < settings->mount.count; i++)
        if (add_mount(policy, settings->mount.items[i], error) < 0)
            return error_wrap(error, "--mount");
    return 0;
}

void policy_release(struct policy *policy)
{
    for (size_t i = 0; i < policy->volume_count; i++) {
        free(policy->volumes[i].name);
        free(policy->volumes[i].host_dir);
        free(policy->volumes[i].path);
    }
    free(policy->volumes);
    *policy = (struct policy){0};
}

const struct volume *policy_find_volume(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->volume_count; i++)
        if (policy->volumes[i].name && strcmp(policy->volumes[i].name, name) == 0)
            return &policy->volumes[i];
    return NULL;
}

bool policy_allows_image(const struct policy *policy, const char *image)
{
    const struct setting_list *allowed = &policy->settings->allow_image;
    for (size_t i = 0; i < allowed->count; i++)
        if (fnmatch(allowed->items[i], image, 0) == 0)
            return true;
    return allowed->count == 0;
}

bool policy_has_label(const struct policy *policy, const char *label)
{
    const struct setting_list *labels = &policy->settings->label;
    for (size_t i = 0; i < labels->count; i++)
        if (strcmp(labels->items[i], label) == 0)
            return true;
    return false;
}
