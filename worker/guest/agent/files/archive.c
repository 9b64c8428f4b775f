/* An archive is a run of members, parents first: a struct member, an absolute path, and the content. */
#include "worker/guest/agent/files/archive.h"

#include "common/base/cleanup.h"
#include "worker/guest/agent/files/path.h"
#include "worker/guest/agent/files/wipe.h"
#include "worker/guest/agent/files/wire.h"
#include "worker/guest/agent/files/write.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

enum {
    STEP_BYTES = 65536,
    WALK_DESCRIPTORS = 16,
};

struct member {
    uint32_t mode, path_size;
    int64_t size;             /* of a file's content or a link's target */
    struct timespec modified; /* Python's compiled modules go by it */
};

static void send_head(const char *path, const struct stat *status, int64_t size)
{
    const struct member member = {status->st_mode, (uint32_t)strlen(path), size, status->st_mtim};
    file_wire_send(&member, sizeof member);
    file_wire_send(path, member.path_size);
}

/* Its owner may have been given no right to read it. */
static int open_to_read(const char *path, mode_t mode)
{
    bool is_closed = !(mode & S_IRUSR) && chmod(path, mode | S_IRUSR) == 0;
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (is_closed)
        chmod(path, mode);
    return fd;
}

/* A background process may remove or shorten it meanwhile. */
static int pack_file(const char *path, const struct stat *status)
{
    AUTO_CLOSE int fd = open_to_read(path, status->st_mode & ALLPERMS);
    if (fd < 0)
        return errno == ENOENT ? 0 : errno;
    send_head(path, status, status->st_size);
    char bytes[STEP_BYTES];
    for (ssize_t left = status->st_size, got; left > 0; left -= got) {
        ssize_t wanted = MIN(left, STEP_BYTES);
        if ((got = read(fd, bytes, (size_t)wanted)) < 0)
            return errno;
        if (got == 0)
            memset(bytes, 0, (size_t)(got = wanted));
        file_wire_send(bytes, (size_t)got);
    }
    return 0;
}

static int pack_entry(const char *path, const struct stat *status, int kind, UNUSED struct FTW *walk)
{
    char target[PATH_MAX];
    ssize_t size = kind == FTW_SL ? readlink(path, target, sizeof target - 1) : 0;
    if (kind == FTW_F && S_ISREG(status->st_mode))
        return pack_file(path, status);
    if (kind == FTW_D || size > 0) {
        send_head(path, status, size);
        file_wire_send(target, (size_t)size);
    }
    return 0;
}

static int pack(const char *path)
{
    int outcome = nftw(path, pack_entry, WALK_DESCRIPTORS, FTW_PHYS | FTW_MOUNT);
    return outcome < 0 ? errno : outcome;
}

int archive_pack_main(char **arguments)
{
    if (*arguments[0])
        return pack(arguments[0]);
    char workdir[PATH_MAX];
    int failure = getcwd(workdir, sizeof workdir) ? pack(workdir) : errno;
    for (const char *const *place = wipe_places; *place && !failure; place++)
        failure = pack(*place);
    return failure;
}

static bool take(void *into, size_t size)
{
    for (ssize_t done = 0, got; (size_t)done < size; done += got)
        if ((got = read(STDIN_FILENO, (char *)into + done, size - (size_t)done)) <= 0)
            return false;
    return true;
}

static bool take_path(char path[PATH_MAX], uint64_t size)
{
    if (size >= PATH_MAX || !take(path, size))
        return false;
    path[size] = '\0';
    return true;
}

/* The user must be able to fill it. Not every place is the user's to change. */
static int unpack_folder(const char *path, mode_t mode)
{
    if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
        return errno;
    chmod(path, mode | S_IRWXU);
    return 0;
}

static int unpack_file(char *path, mode_t mode, int64_t size)
{
    const char *name;
    AUTO_CLOSE int parent = file_path_open_parent(path, &name);
    return parent < 0 ? errno : file_store_replace(parent, name, mode, size);
}

static int unpack_member(const struct member *member, char *path)
{
    mode_t mode = member->mode & (ACCESSPERMS | S_ISVTX);
    if (S_ISDIR(member->mode))
        return unpack_folder(path, mode);
    if (S_ISREG(member->mode))
        return unpack_file(path, mode, member->size);
    char target[PATH_MAX];
    if (!take_path(target, (uint64_t)member->size))
        return EIO;
    return symlink(target, path) < 0 && errno != EEXIST ? errno : 0;
}

int archive_unpack_main(char **arguments)
{
    int failure = *arguments[1] ? wipe_sandbox() : 0;
    for (int64_t left = file_wire_number(arguments[0], 0); left > 0 && !failure;) {
        struct member member;
        char path[PATH_MAX];
        if (!take(&member, sizeof member) || !take_path(path, member.path_size))
            return EIO;
        if (!(failure = unpack_member(&member, path)))
            utimensat(AT_FDCWD, path, (struct timespec[]){member.modified, member.modified},
                      AT_SYMLINK_NOFOLLOW);
        left -= (int64_t)sizeof member + member.path_size + member.size;
    }
    return failure;
}
