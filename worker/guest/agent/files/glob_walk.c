#include "worker/guest/agent/files/glob_walk.h"

#include "common/base/cleanup.h"
#include "common/linux/path.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

struct glob_state {
    glob_found_fn *found;
    void *context;
    char path[PATH_MAX]; /* which also bounds the recursion */
    size_t length;
};

static void match(struct glob_state *walk, const char *glob);

static bool push(struct glob_state *walk, const char *name)
{
    size_t at = walk->length;
    if (at + 1 + strlen(name) >= sizeof walk->path)
        return false;
    if (at > 0 && walk->path[at - 1] != '/')
        walk->path[at++] = '/';
    walk->length = (size_t)(stpcpy(walk->path + at, name) - walk->path);
    return true;
}

static void match_beneath(struct glob_state *walk, const char *name, const char *glob, bool real_folders_only)
{
    size_t length = walk->length;
    struct stat status;
    if (push(walk, name) &&
        (!real_folders_only || (lstat(walk->path, &status) == 0 && S_ISDIR(status.st_mode))))
        match(walk, glob);
    walk->length = length;
    walk->path[length] = '\0';
}

static void match_entries(struct glob_state *walk, const char *pattern, const char *glob,
                          bool real_folders_only)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(walk->length ? walk->path : ".", &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (!path_is_dots(name) && fnmatch(pattern, name, FNM_PERIOD) == 0)
            match_beneath(walk, name, glob, real_folders_only);
        free(entries[i]);
    }
}

static const char *skip_separators(const char *glob)
{
    while (glob[0] == '/' || (glob[0] == '.' && (glob[1] == '/' || glob[1] == '\0')))
        glob++;
    return glob;
}

static bool starts_with_globstar(const char *glob)
{
    return strncmp(glob, "**", 2) == 0 && (glob[2] == '/' || glob[2] == '\0');
}

static void match(struct glob_state *walk, const char *glob)
{
    glob = skip_separators(glob);
    if (!*glob) {
        struct stat status;
        if (stat(walk->path, &status) == 0 && S_ISREG(status.st_mode))
            walk->found(walk->context, walk->path);
        return;
    }

    const char *rest = strchrnul(glob, '/');
    if (starts_with_globstar(glob)) {
        while (starts_with_globstar(rest = skip_separators(rest)))
            rest += 2;
        match(walk, *rest ? rest : "*");
        match_entries(walk, "*", glob, true);
        return;
    }

    char *component = strndup(glob, (size_t)(rest - glob));
    if (component && strpbrk(component, "*?[\\"))
        match_entries(walk, component, rest, false);
    else if (component)
        match_beneath(walk, component, rest, false);
    free(component);
}

void glob_walk(const char *glob, glob_found_fn *found, void *context)
{
    struct glob_state walk = {.found = found, .context = context};
    if (glob[0] == '/')
        walk.path[walk.length++] = '/';
    match(&walk, glob);
}
