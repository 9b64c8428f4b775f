#include "worker/runtime/native/rootfs/host_image.h"

#include "common/alloc/alloc.h"
#include "common/base/buffer.h"
#include "common/linux/mounts.h"
#include "common/linux/path.h"

#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>

enum {
    MAX_COPIED_BYTES = 16 << 20,
};

/* None of these holds a credential. pip.conf, npmrc, gitconfig and maven are left out on purpose. */
static const char *const host_parts[] = {
    "/usr",
    "/{bin,sbin,lib,lib32,lib64,libx32}",
    "/dev/{null,zero,full,random,urandom,tty}",
    "/etc/{alternatives,ld.so.cache,os-release,debian_version,locale.alias}",
    "/etc/{protocols,services,mime.types}",
    "/etc/{fonts,matplotlibrc,java-*-openjdk}",
    "/etc/ssl/certs",
};

/* Programs that are built from source keep their settings here, and so their passwords. */
static const char *const hidden_folders[] = {"usr/etc", "usr/local/etc"};

static const char *const own_files[][2] = {
    {"etc/passwd", SANDBOX_PASSWD_FILE},
    {"etc/group", SANDBOX_GROUP_FILE},
    {"etc/hostname", SANDBOX_HOSTNAME "\n"},
    {"etc/hosts", SANDBOX_HOSTS_FILE},
    {"etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\nprotocols: files\nservices: files\n"},
};

static const char *const own_links[][2] = {
    {"dev/fd", "/proc/self/fd"},       {"dev/stdin", "/proc/self/fd/0"}, {"dev/stdout", "/proc/self/fd/1"},
    {"dev/stderr", "/proc/self/fd/2"}, {"dev/ptmx", "pts/ptmx"},         {"etc/mtab", "/proc/self/mounts"},
};

/* Files are copied, and devices too if that is allowed, since each sandbox must copy and free every mount. */
static int add_host_part(const char *source, struct error *error)
{
    const char *path = source + 1;
    AUTO_FREE char *real = realpath(source, NULL);
    struct stat status;
    if (!real || stat(real, &status) < 0 || !(status.st_mode & S_IROTH))
        return 0;
    AUTO_FREE char *copy = alloc_string(path);
    if (make_folders(dirname(copy), error) < 0)
        return -error->number;

    if (strcmp(real, source) != 0 && path_beneath("/usr", real))
        return make_link(path, real, error);
    if (S_ISREG(status.st_mode)) {
        AUTO_BUFFER struct buffer content = {0};
        if (buffer_read_file(&content, real, MAX_COPIED_BYTES, error) < 0)
            return -error->number;
        return make_file(path, 0644, buffer_slice(&content), error);
    }
    if (S_ISCHR(status.st_mode) && mknod(path, status.st_mode, status.st_rdev) == 0)
        return 0;
    if (S_ISDIR(status.st_mode) ? make_folders(path, error) : make_file(path, 0644, slice_of(""), error))
        return -error->number;
    return mount_bind(real, path, error);
}

static int add_own_parts(struct error *error)
{
    for (size_t i = 0; i < LENGTH_OF(own_files); i++)
        if (make_file(own_files[i][0], 0644, slice_of(own_files[i][1]), error) < 0)
            return -error->number;
    for (size_t i = 0; i < LENGTH_OF(own_links); i++)
        if (make_link(own_links[i][0], own_links[i][1], error) < 0)
            return -error->number;
    if (make_folders("dev/pts", error) < 0)
        return -error->number;
    return make_folders("dev/shm", error);
}

bool host_image_hides(const char *path)
{
    for (size_t i = 0; i < LENGTH_OF(hidden_folders); i++)
        if (strcmp(hidden_folders[i], path) == 0)
            return true;
    return false;
}

int host_image_build(struct error *error)
{
    /* Only root can make device nodes, and they need a tmpfs without nodev. */
    if (geteuid() == 0 &&
        (mkdir("dev", 0755) < 0 || mount("tmpfs", "dev", "tmpfs", MS_NOSUID, "mode=755") < 0))
        return error_errno(error, "cannot mount /dev");
    CLEANUP(globfree) glob_t parts = {0};
    for (size_t i = 0; i < LENGTH_OF(host_parts); i++)
        glob(host_parts[i], GLOB_BRACE | (i ? GLOB_APPEND : 0), NULL, &parts);
    for (size_t i = 0; i < parts.gl_pathc; i++)
        if (add_host_part(parts.gl_pathv[i], error) < 0)
            return -error->number;

    for (size_t i = 0; i < LENGTH_OF(hidden_folders); i++) {
        struct stat status;
        if (lstat(hidden_folders[i], &status) == 0 && S_ISDIR(status.st_mode) &&
            mount_tmpfs(hidden_folders[i], "mode=755", error) < 0)
            return -error->number;
    }
    return add_own_parts(error);
}

bool host_image_has_program(const char *program)
{
    char folders[] = SANDBOX_PATH;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = alloc_printf("%s/%s", folder, program);
        /* A link that leads out of the image, as into a home folder, dangles in a sandbox. */
        AUTO_FREE char *real = realpath(path, NULL);
        struct stat status;
        if (real && (path_beneath("/usr", real) || path_beneath(folder, real)) && stat(real, &status) == 0 &&
            S_ISREG(status.st_mode) && (status.st_mode & S_IXOTH))
            return true;
    }
    return false;
}
