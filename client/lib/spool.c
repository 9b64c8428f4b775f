#include "client/lib/spool.h"

#include "common/base/temp_file.h"

#include <sys/uio.h>

void spool_close(struct spool *spool)
{
    if (TAKE_AND_LEAVE(spool->is_open, false))
        close(spool->fd);
}

int spool_put(struct spool *spool, struct slice text, uint64_t *place, struct error *error)
{
    if (!spool->is_open && (spool->fd = temp_file_open(error)) < 0)
        return error_wrap(error, "for the results of jobs that were sent before");
    spool->is_open = true;

    const struct iovec parts[] = {{&text.size, sizeof text.size}, {(void *)text.data, text.size}};
    size_t size = sizeof text.size + text.size;
    errno = ENOSPC; /* what a short write means */
    if (pwritev(spool->fd, parts, LENGTH_OF(parts), (off_t)spool->size) != (ssize_t)size)
        return error_errno(error, "cannot write earlier results to a temporary file");
    *place = spool->size;
    spool->size += size;
    return 0;
}

int spool_take(const struct spool *spool, uint64_t place, struct buffer *text, struct error *error)
{
    size_t size;
    errno = EIO;
    if (pread(spool->fd, &size, sizeof size, (off_t)place) == sizeof size) {
        char *room = buffer_reserve(text, size);
        if (room && pread(spool->fd, room, size, (off_t)(place + sizeof size)) == (ssize_t)size) {
            buffer_resize(text, text->size + size);
            return 0;
        }
    }
    return error_errno(error, "cannot read an earlier result back from its temporary file");
}
