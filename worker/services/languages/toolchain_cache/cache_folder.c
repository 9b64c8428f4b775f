#include "worker/services/languages/toolchain_cache/cache_folder.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"
#include "common/base/variable.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    WALK_DESCRIPTORS = 16,
    MAX_CACHES = 16,
};

static char *choose_root(const struct settings *settings)
{
    const char *caches = variable_value("XDG_CACHE_HOME"), *home = variable_value("HOME");
    if (settings->state_dir)
        return alloc_printf("%s/languages", settings->state_dir);
    if (caches)
        return alloc_printf("%s/sandq/languages", caches);
    return home ? alloc_printf("%s/.cache/sandq/languages", home) : NULL;
}

/* The folder gets `mode` whatever the umask is. */
static int make_folder(const char *path, mode_t mode, struct error *error)
{
    if ((mkdir(path, mode) < 0 && errno != EEXIST) || chmod(path, mode) < 0)
        return error_errno(error, "cannot make %s", path);
    return 0;
}

int cache_folder_open(const struct settings *settings, char **root, struct error *error)
{
    AUTO_FREE char *chosen = choose_root(settings);
    if (!chosen)
        return error_set(error, ENOENT, "none of --state-dir, XDG_CACHE_HOME and HOME is set");
    for (const char *slash = chosen; (slash = strchr(slash + 1, '/'));) {
        AUTO_FREE char *parent = alloc_copy(chosen, (size_t)(slash - chosen));
        mkdir(parent, 0755); /* a failure shows in the next step */
    }
    AUTO_FREE char *ready = alloc_printf("%s/" CACHE_FOLDER_READY, chosen);
    if (make_folder(chosen, 0700, error) < 0 || make_folder(ready, 0755, error) < 0)
        return -error->number;
    *root = realpath(chosen, NULL);
    return *root ? 0 : error_errno(error, "cannot resolve %s", chosen);
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                        UNUSED struct FTW *walk)
{
    return remove(path);
}

static bool is_full(const char *root)
{
    AUTO_FREE char *ready = alloc_printf("%s/" CACHE_FOLDER_READY, root);
    DIR *entries = opendir(ready);
    int count = 0;
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        count += entry->d_name[0] != '.';
    if (entries)
        closedir(entries);
    return count >= MAX_CACHES;
}

int cache_folder_lock(const char *root, const char *key, bool can_be_refused, int *lock_fd,
                      struct error *error)
{
    AUTO_FREE char *lock = alloc_printf("%s/%s.lock", root, key);
    AUTO_FREE char *ready = alloc_printf("%s/" CACHE_FOLDER_READY "/%s", root, key);
    AUTO_FREE char *partial = alloc_printf("%s/%s" CACHE_FOLDER_PARTIAL, root, key);

    if (can_be_refused && access(ready, F_OK) < 0 && is_full(root))
        return error_set(error, ENOSPC, "%s has %d caches already", root, MAX_CACHES);

    AUTO_CLOSE int fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(error, "cannot open %s", lock);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? LOCK_BUSY : error_errno(error, "cannot lock %s", lock);
    if (access(ready, F_OK) == 0)
        return LOCK_NOT_NEEDED;

    /* An interrupted build may have left half a file. */
    if (nftw(partial, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 &&
        errno != ENOENT)
        return error_errno(error, "cannot remove %s", partial);
    if (make_folder(partial, 0755, error) < 0)
        return -error->number;
    *lock_fd = TAKE_FD(fd);
    return LOCK_TAKEN;
}

int cache_folder_publish(const char *root, const char *key, struct error *error)
{
    AUTO_FREE char *ready = alloc_printf("%s/" CACHE_FOLDER_READY "/%s", root, key);
    AUTO_FREE char *partial = alloc_printf("%s/%s" CACHE_FOLDER_PARTIAL, root, key);
    AUTO_CLOSE int fd = open(partial, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Synced first, or a power cut could leave short files under the final name. */
    if (fd < 0 || syncfs(fd) < 0 || rename(partial, ready) < 0)
        return error_errno(error, "cannot move %s into place", partial);
    return 0;
}
