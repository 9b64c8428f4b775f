#include "client/cli/request/download.h"

#include "common/alloc/alloc.h"
#include "common/base/digest.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

void download_release(struct partial_download *download)
{
    if (download->temporary_name)
        unlinkat(download->folder_fd, download->temporary_name, 0);
    close_at(&download->fd);
    close_at(&download->folder_fd);
    free(download->temporary_name);
    free(download->name);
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

/* Opens the folder that holds `path`, one name at a time, and makes the folders that are missing. */
static int open_parent(struct partial_download *download, int root_fd, const char *path, struct error *error)
{
    AUTO_FREE char *steps = alloc_string(path);
    const char *last_slash = strrchr(path, '/');
    download->name = alloc_string(last_slash ? last_slash + 1 : path);
    download->folder_fd = open_folder(root_fd, ".", O_PATH, error);
    for (char *rest = steps; download->folder_fd >= 0;) {
        const char *name = strsep(&rest, "/");
        if (strcmp(name, "..") == 0)
            return error_set(error, EPERM, "it climbs out of its folder");
        if (!rest)
            return 0;
        if (*name == '\0')
            continue;
        if (mkdirat(download->folder_fd, name, ACCESSPERMS) < 0 && errno != EEXIST)
            return failed(error);
        AUTO_CLOSE int outer = download->folder_fd;
        download->folder_fd = open_folder(outer, name, O_PATH, error);
    }
    return download->folder_fd;
}

static int choose_temporary_name(struct partial_download *download, int root_fd, const char *path,
                                 struct error *error)
{
    char token[TOKEN_TEXT_SIZE];
    if (open_parent(download, root_fd, path, error) < 0 || token_generate(token, error) < 0)
        return -error->number;
    download->temporary_name = alloc_printf(".sandq-%s", token);
    return 0;
}

int download_begin(struct partial_download *download, int root_fd, const char *path, mode_t mode,
                   struct error *error)
{
    if (choose_temporary_name(download, root_fd, path, error) < 0)
        return -error->number;
    download->fd =
        openat(download->folder_fd, download->temporary_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
               mode == DEFAULT_MODE ? DEFFILEMODE : mode & ACCESSPERMS);
    if (download->fd < 0)
        return failed(error);
    /* Some file systems have no modes, and a copy is still of use there. */
    if (mode != DEFAULT_MODE)
        fchmod(download->fd, mode & ACCESSPERMS);
    return 0;
}

int download_finish(struct partial_download *download, struct error *error)
{
    if ((download->fd >= 0 && close(TAKE_FD(download->fd)) < 0) ||
        renameat(download->folder_fd, download->temporary_name, download->folder_fd, download->name) < 0)
        return failed(error);
    free(TAKE_PTR(download->temporary_name));
    return 0;
}

int download_make_link(int root_fd, const char *path, const char *target, struct error *error)
{
    AUTO_DOWNLOAD struct partial_download download = DOWNLOAD_EMPTY;
    if (choose_temporary_name(&download, root_fd, path, error) < 0)
        return -error->number;
    return symlinkat(target, download.folder_fd, download.temporary_name) < 0
               ? failed(error)
               : download_finish(&download, error);
}

static int set_mode(struct partial_download *download, mode_t mode, struct error *error)
{
    download->fd = open_folder(download->folder_fd, download->name, O_RDONLY, error);
    if (download->fd < 0)
        return -error->number;
    fchmod(download->fd, mode & ACCESSPERMS);
    return 0;
}

int download_make_folder(int root_fd, const char *path, mode_t mode, struct error *error)
{
    AUTO_DOWNLOAD struct partial_download download = DOWNLOAD_EMPTY;
    if (open_parent(&download, root_fd, path, error) < 0)
        return -error->number;
    if (mkdirat(download.folder_fd, download.name, mode & ACCESSPERMS) == 0)
        return set_mode(&download, mode, error) < 0 ? -error->number : 1;
    if (errno != EEXIST)
        return failed(error);
    download.fd = open_folder(download.folder_fd, download.name, O_PATH, error);
    return download.fd < 0 ? -error->number : 0;
}

int download_set_folder_mode(int root_fd, const char *path, mode_t mode, struct error *error)
{
    AUTO_DOWNLOAD struct partial_download download = DOWNLOAD_EMPTY;
    return open_parent(&download, root_fd, path, error) < 0 ? -error->number
                                                            : set_mode(&download, mode, error);
}
