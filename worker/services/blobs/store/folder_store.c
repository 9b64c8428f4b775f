/* An object is a file, written under a temporary name and then renamed. Its age comes from its mtime. */
#include "worker/services/blobs/store/folder_store.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#define PARTIAL_SUFFIX ".draft"

enum {
    FOLDER_MODE = 0770, /* less the umask */
    FILE_MODE = 0660,
    CREATE_TRIES = 16,
    MIN_PARTIAL_LIFE_MS = 3600000, /* a short time to live must not expire a file being written */
};

DEFINE_CLEANUP(FTS *, fts_close)

struct folder_store {
    struct blob_store store;
    char *root;
};

struct partial_file {
    int fd;
    int64_t size;
};

static char *path_of(const struct blob_store *store, const char *key)
{
    return alloc_printf("%s/%s", ((const struct folder_store *)store)->root, key);
}

/* Users read this message, so it names no path. */
static int fail(struct error *error, const char *doing)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return error_set(error, ENOSPC, "the blob store is full: %m");
    return error_set(error, EIO, "cannot %s the blob store's folder: %m", doing);
}

static bool is_expired(const struct blob_store *store, const char *path, const struct stat *status)
{
    int64_t age_ms = clock_wall_ms() - (status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1000000);
    const char *suffix = strrchr(path, '.');
    bool is_partial = suffix && strcmp(suffix, PARTIAL_SUFFIX) == 0;
    return age_ms >= (is_partial ? MAX(store->ttl_ms, MIN_PARTIAL_LIFE_MS) : store->ttl_ms);
}

static char *name_partial(const char *path, struct error *error)
{
    char token[TOKEN_TEXT_SIZE];
    return token_generate(token, error) < 0 ? NULL : alloc_printf("%s.%s" PARTIAL_SUFFIX, path, token);
}

/* -1 with errno on failure. */
static int make_parents(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        AUTO_FREE char *parent = alloc_copy(path, (size_t)(slash - path));
        if (mkdir(parent, FOLDER_MODE) < 0 && errno != EEXIST)
            return -1;
    }
    return 0;
}

static void remove_empty_parents(const struct blob_store *store, const char *key)
{
    AUTO_FREE char *path = path_of(store, key);
    const char *start = path + strlen(path) - strlen(key);
    for (char *slash; (slash = strrchr(start, '/'));) {
        *slash = '\0';
        if (rmdir(path) < 0)
            return;
    }
}

/* Another worker may remove an empty folder between any two steps. */
static int create(const char *path)
{
    for (int tries = 1;; tries++) {
        int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
        if (fd >= 0 || errno != ENOENT || tries == CREATE_TRIES ||
            (make_parents(path) < 0 && errno != ENOENT))
            return fd;
    }
}

static int write_partial(void *context, struct slice bytes, struct error *error)
{
    struct partial_file *partial = context;
    if (stream_write(partial->fd, partial->size, bytes) < 0)
        return fail(error, "write to");
    partial->size += (int64_t)bytes.size;
    return 0;
}

/* The file is synced before it gets its name, since an export removes the only other copy. */
static int publish(int fd, const char *partial_path, const char *path, struct error *error)
{
    if (fdatasync(fd) < 0 || futimens(fd, NULL) < 0 || rename(partial_path, path) < 0)
        return fail(error, "write to");
    AUTO_FREE char *parent = alloc_copy(path, (size_t)(strrchr(path, '/') - path));
    AUTO_CLOSE int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        fsync(folder);
    return 0;
}

static int put(struct blob_store *store, const char *key, const struct blob_content *content,
               const atomic_bool *stop, struct error *error)
{
    AUTO_FREE char *path = path_of(store, key);
    AUTO_FREE char *partial_path = name_partial(path, error);
    if (!partial_path)
        return -error->number;
    AUTO_CLOSE int fd = create(partial_path);
    if (fd < 0)
        return fail(error, "write to");
    struct partial_file partial = {fd, 0};
    if (content_write_to(content, (struct byte_sink){write_partial, &partial}, stop, error) == 0 &&
        publish(fd, partial_path, path, error) == 0)
        return 0;
    unlink(partial_path);
    remove_empty_parents(store, key);
    return -error->number;
}

static int open_object(struct blob_store *store, const char *key, int64_t *size, struct error *error)
{
    AUTO_FREE char *path = path_of(store, key);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT ? store_not_found(error) : fail(error, "read");
    if (!S_ISREG(status.st_mode) || is_expired(store, path, &status))
        return store_not_found(error);
    *size = status.st_size;
    return TAKE_FD(fd);
}

static int64_t get(struct blob_store *store, const char *key, struct byte_range range, struct byte_sink sink,
                   const atomic_bool *stop, struct error *error)
{
    int64_t size = 0;
    AUTO_CLOSE int fd = open_object(store, key, &size, error);
    range.length = MIN(range.length, size - range.offset);
    return fd < 0 || stream_read(fd, range, sink, stop, error) < 0 ? -error->number : size;
}

static int list(struct blob_store *store, const struct store_listing *listing, const atomic_bool *stop,
                struct error *error)
{
    AUTO_FREE char *path = path_of(store, listing->folder);
    size_t key_start = strlen(path) - strlen(listing->folder);
    CLEANUP(fts_close_at)
    FTS *walk = alloc_checked(fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL));
    for (const FTSENT *entry; !*stop && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_F)
            continue;
        const struct listed_object object = {entry->fts_path + key_start, entry->fts_statp->st_size,
                                             is_expired(store, entry->fts_path, entry->fts_statp)};
        if (listing->on_object(listing->context, &object, error) < 0)
            return -error->number;
    }
    return 0;
}

static int remove_object(struct blob_store *store, const char *key, UNUSED const atomic_bool *stop,
                         struct error *error)
{
    AUTO_FREE char *path = path_of(store, key);
    if (unlink(path) < 0 && errno != ENOENT)
        return fail(error, "delete from");
    remove_empty_parents(store, key);
    return 0;
}

/* The object may be put again at any moment, so it is renamed and checked once more before it is removed. */
static int remove_expired(struct blob_store *store, const char *key, const atomic_bool *stop,
                          struct error *error)
{
    AUTO_FREE char *path = path_of(store, key);
    AUTO_FREE char *moved_key = name_partial(key, error);
    if (!moved_key)
        return -error->number;
    AUTO_FREE char *moved = path_of(store, moved_key);
    struct stat status;
    if (lstat(path, &status) < 0 || !is_expired(store, path, &status))
        return 0;
    if (rename(path, moved) < 0) /* a full disk may have no room for the longer name */
        return errno == ENOENT ? 0 : remove_object(store, key, stop, error);
    if (lstat(moved, &status) == 0 && !is_expired(store, path, &status))
        return rename(moved, path) < 0 ? fail(error, "write to") : 0;
    return remove_object(store, moved_key, stop, error);
}

static void close_store(struct blob_store *store)
{
    free(((struct folder_store *)store)->root);
    free(store);
}

struct blob_store *folder_store_new(const char *path, int64_t ttl_ms)
{
    static const struct blob_store_driver driver = {
        put, get, open_object, list, remove_object, remove_expired, close_store};
    struct folder_store *folder = NEW(struct folder_store);
    *folder = (struct folder_store){{&driver, ttl_ms}, alloc_string(path)};
    return &folder->store;
}

int folder_store_check(const char *path, struct error *error)
{
    AUTO_FREE char *inside = alloc_printf("%s/.", path);
    if (make_parents(inside) < 0 || access(inside, R_OK | W_OK | X_OK) < 0)
        return error_errno(error, "cannot write to %s", path);
    return 0;
}
