/* An archive is a list of members, parents first: a struct archive_member, an absolute path, the content. */
#include "worker/guest/agent/files/archive.h"

#include "common/base/cleanup.h"
#include "worker/guest/agent/files/erase.h"
#include "worker/guest/agent/files/op_io.h"
#include "worker/guest/agent/files/path.h"
#include "worker/guest/agent/files/write.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <mqueue.h>
#include <string.h>
#include <sys/msg.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/xattr.h>

enum {
    WALK_DESCRIPTORS = 16,
    ONE_SMALLEST_QUEUE_BYTES = 150, /* the kernel counts 97 bytes for such a queue */
};

struct archive_member {
    uint32_t mode, path_size;
    int64_t size;             /* of a file's content or a link's target */
    struct timespec modified; /* Python checks its compiled modules against this */
};

/* Where the user can write, beside the working directory. No volume may hold one of them. */
static const char *const writable_folders[] = {FILE_WRITABLE_FOLDERS, NULL};

static bool has_system_v_objects(void)
{
    struct shm_info segments = {0};
    struct msginfo queues = {0};
    struct seminfo semaphores = {0};
    shmctl(0, SHM_INFO, (struct shmid_ds *)&segments);
    msgctl(0, MSG_INFO, (struct msqid_ds *)&queues);
    semctl(0, 0, SEM_INFO, &semaphores);
    return segments.used_ids > 0 || queues.msgpool > 0 || semaphores.semusz > 0;
}

/* Message queues cannot be listed, but they count toward a limit, so this probes with room for just one. */
static bool has_message_queues(void)
{
    static const char name[] = "/sandq-probe";
    if (setrlimit(RLIMIT_MSGQUEUE, &(struct rlimit){ONE_SMALLEST_QUEUE_BYTES, ONE_SMALLEST_QUEUE_BYTES}) < 0)
        return false; /* there was less room than that */
    AUTO_CLOSE int queue =
        mq_open(name, O_RDONLY | O_CREAT | O_EXCL, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 1});
    return queue < 0 ? errno != ENOSYS : mq_unlink(name) < 0;
}

/* A closed connection holds its port for a minute. */
static bool has_time_wait_sockets(void)
{
    char text[512] = "";
    AUTO_CLOSE int fd = open("/proc/net/sockstat", O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, text, sizeof text - 1) > 0 && !strstr(text, " tw 0 ");
}

/* Security labels are set by the system, and not by a job. */
static bool has_attributes(const char *path)
{
    char names[1024];
    ssize_t size = listxattr(path, names, sizeof names);
    for (const char *name = names; name - names < size; name += strlen(name) + 1)
        if (strncmp(name, "security.", strlen("security.")) != 0)
            return true;
    return size < 0 && errno != ENOTSUP;
}

static int wipe_folder(const char *path)
{
    return has_attributes(path) ? ERRNO_CHANGED : file_erase_contents(AT_FDCWD, path);
}

/*
 * Removes the files that programs have left under a read-only root, and enters no mount. Rarer leftovers only
 * make it fail, and the worker then takes a new sandbox.
 */
static int wipe_sandbox(void)
{
    if (has_system_v_objects() || has_message_queues() || has_time_wait_sockets())
        return ERRNO_CHANGED;
    int failure = wipe_folder(".");
    for (const char *const *path = writable_folders; *path && !failure; path++)
        failure = wipe_folder(*path);

    /* The working directory may have been inside a folder that was wiped. */
    struct stat workdir;
    return failure || (stat(".", &workdir) == 0 && workdir.st_nlink > 0) ? failure : ERRNO_CHANGED;
}

static void send_head(const char *path, const struct stat *status, int64_t size)
{
    const struct archive_member member = {status->st_mode, (uint32_t)strlen(path), size, status->st_mtim};
    file_op_send(&member, sizeof member);
    file_op_send(path, member.path_size);
}

/* The file's owner may lack the right to read it. */
static int open_to_read(const char *path, mode_t mode)
{
    bool is_closed = !(mode & S_IRUSR) && chmod(path, mode | S_IRUSR) == 0;
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (is_closed)
        chmod(path, mode);
    return fd;
}

/* A background process may remove or shorten the file meanwhile. */
static int pack_file(const char *path, const struct stat *status)
{
    AUTO_CLOSE int fd = open_to_read(path, status->st_mode & ALLPERMS);
    if (fd < 0)
        return errno == ENOENT ? 0 : errno;
    send_head(path, status, status->st_size);
    char bytes[FILE_CHUNK_BYTES];
    for (ssize_t left = status->st_size, got; left > 0; left -= got) {
        ssize_t wanted = MIN(left, FILE_CHUNK_BYTES);
        if ((got = read(fd, bytes, (size_t)wanted)) < 0)
            return errno;
        if (got == 0)
            memset(bytes, 0, (size_t)(got = wanted));
        file_op_send(bytes, (size_t)got);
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
        file_op_send(target, (size_t)size);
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
    for (const char *const *path = writable_folders; *path && !failure; path++)
        failure = pack(*path);
    return failure;
}

static bool read_exactly(void *into, size_t size)
{
    for (ssize_t done = 0, got; (size_t)done < size; done += got)
        if ((got = read(STDIN_FILENO, (char *)into + done, size - (size_t)done)) <= 0)
            return false;
    return true;
}

static bool read_path(char path[PATH_MAX], uint64_t size)
{
    if (size >= PATH_MAX || !read_exactly(path, size))
        return false;
    path[size] = '\0';
    return true;
}

/* The user must be able to fill the folder. chmod() may fail, since the user does not own every folder. */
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
    return parent < 0 ? errno : file_write_replace(parent, name, mode, size);
}

static int unpack_member(const struct archive_member *member, char *path)
{
    mode_t mode = member->mode & (ACCESSPERMS | S_ISVTX);
    if (S_ISDIR(member->mode))
        return unpack_folder(path, mode);
    if (S_ISREG(member->mode))
        return unpack_file(path, mode, member->size);
    char target[PATH_MAX];
    if (!read_path(target, (uint64_t)member->size))
        return EIO;
    return symlink(target, path) < 0 && errno != EEXIST ? errno : 0;
}

int archive_unpack_main(char **arguments)
{
    int failure = *arguments[1] ? wipe_sandbox() : 0;
    for (int64_t left = file_op_number(arguments[0], 0); left > 0 && !failure;) {
        struct archive_member member;
        char path[PATH_MAX];
        if (!read_exactly(&member, sizeof member) || !read_path(path, member.path_size))
            return EIO;
        if (!(failure = unpack_member(&member, path)))
            utimensat(AT_FDCWD, path, (struct timespec[]){member.modified, member.modified},
                      AT_SYMLINK_NOFOLLOW);
        left -= (int64_t)sizeof member + member.path_size + member.size;
    }
    return failure;
}
