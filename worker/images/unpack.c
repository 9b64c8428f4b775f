/*
 * An entry's folder is looked up as if the tree were the root, so a link leads where it will in a sandbox. An
 * entry's last name is never followed: what is there is removed, and the entry is made anew.
 */
#include "worker/images/unpack.h"

#include "common/alloc/alloc.h"
#include "common/base/buffer.h"
#include "common/linux/beneath.h"
#include "common/linux/folder.h"
#include "common/linux/path.h"
#include "worker/images/tar_stream.h"

#include <fcntl.h>
#include <sys/stat.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

enum {
    MAX_ENTRIES = 4 << 20,
    MAX_DEPTH = 128,
    KEPT_MODE = 0755, /* no setuid, and nothing that another user of the host could change */
};

/* Makes the path relative, with single slashes and no ".". The root itself is the empty path. */
static int clean_path(const char *path, struct buffer *clean, struct error *error)
{
    if (!path)
        return error_set(error, EINVAL, "it has no name");
    for (int depth = 0; *(path += strspn(path, "/"));) {
        struct slice name = {path, strcspn(path, "/")};
        path += name.size;
        if (slice_is(name, ".."))
            return error_set(error, EINVAL, "a \"..\" could lead out of the image");
        if (slice_is(name, "."))
            continue;
        if (++depth > MAX_DEPTH)
            return error_set(error, E2BIG, "it is more than %d folders deep", MAX_DEPTH);
        buffer_printf(clean, "%s%.*s", clean->size ? "/" : "", (int)name.size, name.data);
    }
    alloc_require(!clean->failed);
    return 0;
}

static int count(struct unpacking *unpacking, struct archive_entry *entry, struct error *error)
{
    int64_t size = archive_entry_size(entry);
    if (size < 0 || size > TAR_MAX_BYTES - unpacking->bytes || ++unpacking->entries > MAX_ENTRIES)
        return error_set(error, EFBIG, "an image can have at most %d GiB and %d files",
                         (int)(TAR_MAX_BYTES >> 30), MAX_ENTRIES);
    unpacking->bytes += size;
    return 0;
}

static int make_folder(int parent, const char *name, mode_t mode, struct error *error)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode))
        return fchmodat(parent, name, mode, 0) < 0 ? error_errno(error, "cannot set its mode") : 0;
    if (folder_remove(parent, name, error) < 0)
        return -error->number;
    return mkdirat(parent, name, mode) < 0 ? error_errno(error, "cannot make it") : 0;
}

static int make_regular(int parent, const char *name, struct archive *tar, struct archive_entry *entry,
                        struct error *error)
{
    mode_t mode = (archive_entry_perm(entry) & KEPT_MODE) | S_IRUSR | S_IWUSR;
    AUTO_CLOSE int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return error_errno(error, "cannot make it");
    if (archive_read_data_into_fd(tar, fd) != ARCHIVE_OK)
        return tar_stream_failure(tar, error);
    /* Python trusts its compiled files only while their sources keep their times. */
    const struct timespec changed = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    if (ftruncate(fd, archive_entry_size(entry)) < 0 ||
        futimens(fd, (struct timespec[]){changed, changed}) < 0)
        return error_errno(error, "cannot write it");
    return 0;
}

static int make_hard_link(int root, int parent, const char *name, const char *target, struct error *error)
{
    AUTO_BUFFER struct buffer path = {0};
    if (clean_path(target, &path, error) < 0)
        return error_wrap(error, "its target");
    const char *target_name;
    AUTO_CLOSE int folder = beneath_parent(root, buffer_slice(&path).data, false, LINKS_ROOTED, &target_name);
    if (folder < 0 || linkat(folder, target_name, parent, name, 0) < 0)
        return error_errno(error, "cannot link it to the image's /%s", buffer_slice(&path).data);
    return 0;
}

static int make_entry(int root, const char *path, struct archive *tar, struct archive_entry *entry,
                      struct error *error)
{
    const char *name, *hard_link = archive_entry_hardlink(entry), *link = archive_entry_symlink(entry);
    AUTO_CLOSE int parent = beneath_parent(root, path, true, LINKS_ROOTED, &name);
    if (parent < 0)
        return error_errno(error, "cannot make its folder");
    mode_t type = archive_entry_filetype(entry);
    if (!hard_link && type == AE_IFDIR)
        return make_folder(parent, name, (archive_entry_perm(entry) & KEPT_MODE) | S_IRWXU, error);

    if (folder_remove(parent, name, error) < 0)
        return -error->number;
    if (hard_link)
        return make_hard_link(root, parent, name, hard_link, error);
    if (type == AE_IFLNK)
        return symlinkat(link ? link : "", parent, name) < 0 ? error_errno(error, "cannot make it") : 0;
    /* Devices, pipes and sockets are left out. */
    return type == AE_IFREG ? make_regular(parent, name, tar, entry, error) : 0;
}

static int wrap_with_entry(struct archive_entry *entry, struct error *error)
{
    const char *path = archive_entry_pathname(entry);
    return error_wrap(error, "the entry %.200s", path ? path : "");
}

static int visit_any(void *context, struct archive *tar, struct archive_entry *entry, struct error *error)
{
    struct unpacking *unpacking = context;
    AUTO_BUFFER struct buffer path = {0};
    if (count(unpacking, entry, error) < 0 || clean_path(archive_entry_pathname(entry), &path, error) < 0 ||
        (path.size > 0 && make_entry(unpacking->root, path.data, tar, entry, error) < 0))
        return wrap_with_entry(entry, error);
    return 0;
}

static bool is_whiteout(struct archive_entry *entry)
{
    const char *path = archive_entry_pathname(entry);
    return path && strncmp(basename(path), WHITEOUT, strlen(WHITEOUT)) == 0;
}

static int visit_addition(void *context, struct archive *tar, struct archive_entry *entry,
                          struct error *error)
{
    return is_whiteout(entry) ? 0 : visit_any(context, tar, entry, error);
}

static int apply_whiteout(int root, const char *path, struct error *error)
{
    const char *name;
    /* Where the lower layers have no real folder, they have nothing to hide. */
    AUTO_CLOSE int parent = beneath_parent(root, path, false, LINKS_REFUSED, &name);
    if (parent < 0)
        return errno == ENOENT || errno == ELOOP || errno == ENOTDIR
                   ? 0
                   : error_errno(error, "cannot open its folder");
    if (strcmp(name, OPAQUE) == 0)
        return folder_clear(parent, error);
    name += strlen(WHITEOUT);
    if (!*name || path_is_dots(name))
        return error_set(error, EINVAL, "it is a whiteout of no file");
    return folder_remove(parent, name, error);
}

static int visit_whiteout(void *context, UNUSED struct archive *tar, struct archive_entry *entry,
                          struct error *error)
{
    const struct unpacking *unpacking = context;
    AUTO_BUFFER struct buffer path = {0};
    if (is_whiteout(entry) && (clean_path(archive_entry_pathname(entry), &path, error) < 0 ||
                               apply_whiteout(unpacking->root, buffer_slice(&path).data, error) < 0))
        return wrap_with_entry(entry, error);
    return 0;
}

int unpack_tar(struct unpacking *unpacking, int fd, struct error *error)
{
    char unused[SHA256_TEXT_SIZE];
    return tar_stream_read(fd, visit_any, unpacking, unused, error);
}

int unpack_layer(struct unpacking *unpacking, int fd, char digest[SHA256_TEXT_SIZE], struct error *error)
{
    /* Whiteouts apply only to lower layers, wherever they are in the tar, so they get the first pass. */
    if (unpacking->entries > 0 && tar_stream_read(fd, visit_whiteout, unpacking, digest, error) < 0)
        return -error->number;
    if (lseek(fd, 0, SEEK_SET) < 0)
        return error_errno(error, "cannot read it again");
    return tar_stream_read(fd, visit_addition, unpacking, digest, error);
}
