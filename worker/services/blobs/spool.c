#include "worker/services/blobs/spool.h"

#include "common/alloc/alloc.h"

#include <fcntl.h>
#include <stdatomic.h>

struct spool {
    struct spool_budget *budget;
    int fd;
    int64_t size;
};

struct spool *spool_new(struct spool_budget *budget)
{
    struct spool *spool = NEW(struct spool);
    *spool = (struct spool){budget, .fd = -1};
    return spool;
}

void spool_destroy(struct spool *spool)
{
    if (!spool)
        return;
    close_at(&spool->fd);
    atomic_fetch_sub(&spool->budget->used_bytes, spool->size);
    free(spool);
}

/* Not every file system has O_TMPFILE. */
static int open_unnamed(const char *folder)
{
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0)
        return fd;
    AUTO_FREE char *path = alloc_printf("%s/sandq-spool-XXXXXX", folder);
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

static int reserve(struct spool *spool, int64_t size, struct error *error)
{
    struct spool_budget *budget = spool->budget;
    if (spool->size + size > budget->max_bytes)
        return error_set(error, EFBIG, "it is larger than the worker's spool (--max-spool-mib)");
    if (atomic_fetch_add(&budget->used_bytes, size) + size > budget->max_bytes) {
        atomic_fetch_sub(&budget->used_bytes, size);
        return error_set(error, ENOBUFS, "other jobs have filled the worker's spool (--max-spool-mib)");
    }
    spool->size += size;
    return 0;
}

int spool_append(struct spool *spool, struct slice bytes, struct error *error)
{
    if (spool->fd < 0 && (spool->fd = open_unnamed(spool->budget->folder)) < 0)
        return error_set(error, EIO, "cannot use the worker's spool (--spool-dir): %m");
    int64_t offset = spool->size;
    if (reserve(spool, (int64_t)bytes.size, error) < 0)
        return -error->number;
    if (stream_write(spool->fd, offset, bytes) < 0)
        return error_set(error, errno == ENOSPC || errno == EDQUOT ? ENOBUFS : EIO,
                         "cannot write to the worker's spool (--spool-dir): %m");
    return 0;
}

int spool_fd(const struct spool *spool)
{
    return spool->fd;
}

int64_t spool_size(const struct spool *spool)
{
    return spool->size;
}

static int take_bytes(void *spool, struct slice bytes, struct error *error)
{
    return spool_append(spool, bytes, error);
}

struct byte_sink spool_sink(struct spool *spool)
{
    return (struct byte_sink){take_bytes, spool};
}

struct blob_content spool_content(const struct spool *spool)
{
    return (struct blob_content){.fd = spool->fd, .size = spool->size};
}
