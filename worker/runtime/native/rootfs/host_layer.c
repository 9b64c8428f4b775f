#include "worker/runtime/native/rootfs/host_layer.h"

#include "common/linux/mounts.h"
#include "common/linux/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/fsuid.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#define FINISHED HELPER_LAYER "/finished"

enum {
    PUBLIC_FOLDER = S_IROTH | S_IXOTH,
};

DEFINE_CLEANUP(DIR *, closedir)

static bool copy_file(int from, int to, const char *name, const struct stat *status)
{
    AUTO_CLOSE int source = openat(from, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int copy = openat(to, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0666 | (status->st_mode & 0111));
    return sendfile(copy, source, NULL, (size_t)status->st_size) >= 0;
}

static bool copy_link(int from, int to, const char *name)
{
    char target[PATH_MAX] = "";
    return readlinkat(from, name, target, sizeof target - 1) > 0 && symlinkat(target, to, name) == 0;
}

/* What has gone meanwhile, or is not for everyone to read, is left out. */
static bool mirror(int from, int to, const char *name, bool with_files)
{
    struct stat status;
    if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return true;
    if (with_files && S_ISLNK(status.st_mode))
        return copy_link(from, to, name);
    if (with_files && S_ISREG(status.st_mode) && (status.st_mode & S_IROTH))
        return copy_file(from, to, name, &status);
    if (!S_ISDIR(status.st_mode) || (status.st_mode & PUBLIC_FOLDER) != PUBLIC_FOLDER)
        return true;

    CLEANUP(closedir_at) DIR *source = fdopendir(openat(from, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    AUTO_CLOSE int copy = mkdirat(to, name, 0777) < 0 ? -1 : openat(to, name, O_PATH | O_CLOEXEC);
    for (const struct dirent *entry; source && copy >= 0 && (entry = readdir(source));) {
        bool is_wanted = with_files || entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN;
        if (is_wanted && !path_is_dots(entry->d_name) &&
            !mirror(dirfd(source), copy, entry->d_name, with_files))
            return false;
    }
    return copy >= 0;
}

static bool build(void)
{
    static const char *const usual_folders[] = {"mnt", "opt", "srv", "var", "var/tmp"};
    AUTO_CLOSE int image = open(HELPER_IMAGE, O_PATH | O_CLOEXEC),
                   layer = open(HELPER_LAYER, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int root = mkdir(HOST_LAYER_ROOT, 0777) < 0 ? -1 : open(HOST_LAYER_ROOT, O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < LENGTH_OF(usual_folders); i++)
        if (mkdirat(root, usual_folders[i], 0777) < 0)
            return false;
    return mirror(image, root, "etc", true) && mirror(image, layer, "usr", false) && mkdir(FINISHED, 0) == 0;
}

/* The builder's exit closes the pipe, which ends the wait in host_layer_await(). */
static _Noreturn void run_builder(const struct identity *identity, int pipe_fd)
{
    dup2(pipe_fd, STDIN_FILENO);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    /* The agent's user is the only one that every sandbox of this worker has mapped. */
    setfsgid(identity->agent_gid);
    setfsuid(identity->agent_uid);
    _exit(build() ? EXIT_SUCCESS : EXIT_FAILURE);
}

int host_layer_start(const struct identity *identity, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    if (mount_tmpfs(HELPER_LAYER, "mode=755", error) < 0)
        return -error->number;
    pid_t child = fork();
    if (child == 0)
        run_builder(identity, theirs);
    return child < 0 ? error_errno(error, "cannot start a process") : TAKE_FD(ours);
}

int host_layer_await(int fd, struct error *error)
{
    char nothing;
    if (read(fd, &nothing, 1) != 0 || access(FINISHED, F_OK) < 0)
        return error_set(error, EIO, "could not prepare the host image for writing; restart the worker");
    return 0;
}
