#include "client/cli/landing.h"

#include "common/alloc/alloc.h"
#include "common/base/digest.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

void landing_release(struct landing *landing)
{
    if (landing->interim)
        unlinkat(landing->folder_fd, landing->interim, 0);
    close_at(&landing->fd);
    close_at(&landing->folder_fd);
    free(landing->interim);
    free(landing->name);
}

static int failed(struct error *error)
{
    return error_set(error, errno, "%s", strerror(errno));
}

static int open_folder(int parent_fd, const char *name, int access, struct error *error)
{
    int fd = openat(parent_fd, name, access | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
        return error_set(error, ENOTDIR, "%s is a file or a link here, not a folder", name);
    return fd < 0 ? failed(error) : fd;
}

/* Finds the folder and the name. */
static int approach(struct landing *landing, int root_fd, const char *path, struct error *error)
{
    AUTO_FREE char *steps = alloc_string(path);
    const char *last_slash = strrchr(path, '/');
    landing->name = alloc_string(last_slash ? last_slash + 1 : path);
    landing->folder_fd = open_folder(root_fd, ".", O_PATH, error);
    for (char *rest = steps; landing->folder_fd >= 0;) {
        const char *name = strsep(&rest, "/");
        if (strcmp(name, "..") == 0)
            return error_set(error, EPERM, "it climbs out of its folder");
        if (!rest)
            return 0;
        if (*name == '\0')
            continue;
        if (mkdirat(landing->folder_fd, name, ACCESSPERMS) < 0 && errno != EEXIST)
            return failed(error);
        AUTO_CLOSE int outer = landing->folder_fd;
        landing->folder_fd = open_folder(outer, name, O_PATH, error);
    }
    return landing->folder_fd;
}

static int approach_unseen(struct landing *landing, int root_fd, const char *path, struct error *error)
{
    char token[TOKEN_TEXT_SIZE];
    if (approach(landing, root_fd, path, error) < 0 || token_generate(token, error) < 0)
        return -error->number;
    landing->interim = alloc_printf(".sandq-%s", token);
    return 0;
}

int landing_begin(struct landing *landing, int root_fd, const char *path, mode_t mode, struct error *error)
{
    if (approach_unseen(landing, root_fd, path, error) < 0)
        return -error->number;
    landing->fd = openat(landing->folder_fd, landing->interim, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         mode == USUAL_MODE ? DEFFILEMODE : mode & ACCESSPERMS);
    if (landing->fd < 0)
        return failed(error);
    /* Some file systems have no modes, and a copy is still of use there. */
    if (mode != USUAL_MODE)
        fchmod(landing->fd, mode & ACCESSPERMS);
    return 0;
}

int landing_finish(struct landing *landing, struct error *error)
{
    if ((landing->fd >= 0 && close(TAKE_FD(landing->fd)) < 0) ||
        renameat(landing->folder_fd, landing->interim, landing->folder_fd, landing->name) < 0)
        return failed(error);
    free(TAKE_PTR(landing->interim));
    return 0;
}

int landing_make_link(int root_fd, const char *path, const char *target, struct error *error)
{
    AUTO_LANDING struct landing landing = LANDING_EMPTY;
    if (approach_unseen(&landing, root_fd, path, error) < 0)
        return -error->number;
    return symlinkat(target, landing.folder_fd, landing.interim) < 0 ? failed(error)
                                                                     : landing_finish(&landing, error);
}

static int set_mode(struct landing *landing, mode_t mode, struct error *error)
{
    landing->fd = open_folder(landing->folder_fd, landing->name, O_RDONLY, error);
    if (landing->fd < 0)
        return -error->number;
    fchmod(landing->fd, mode & ACCESSPERMS);
    return 0;
}

int landing_make_folder(int root_fd, const char *path, mode_t mode, struct error *error)
{
    AUTO_LANDING struct landing landing = LANDING_EMPTY;
    if (approach(&landing, root_fd, path, error) < 0)
        return -error->number;
    if (mkdirat(landing.folder_fd, landing.name, mode & ACCESSPERMS) == 0)
        return set_mode(&landing, mode, error) < 0 ? -error->number : 1;
    if (errno != EEXIST)
        return failed(error);
    landing.fd = open_folder(landing.folder_fd, landing.name, O_PATH, error);
    return landing.fd < 0 ? -error->number : 0;
}

int landing_set_folder_mode(int root_fd, const char *path, mode_t mode, struct error *error)
{
    AUTO_LANDING struct landing landing = LANDING_EMPTY;
    return approach(&landing, root_fd, path, error) < 0 ? -error->number : set_mode(&landing, mode, error);
}
