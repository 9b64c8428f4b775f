#include "worker/executor/output_queue.h"

#include "common/alloc/alloc.h"

enum {
    BLOCK_BYTES = 256 << 10,
};

/* A block is its size as a uint32_t, and then pieces. Each piece is this header and then its bytes. */
struct piece_header {
    uint32_t stream, size;
};

static void release_spool(struct output_queue *queue)
{
    spool_destroy(TAKE_PTR(queue->spool));
    queue->spool_read = queue->spool_written = 0;
}

void output_queue_release(struct output_queue *queue)
{
    buffer_release(&queue->oldest);
    buffer_release(&queue->newest);
    queue->taken = 0;
    release_spool(queue);
}

static int write_block(struct output_queue *queue, struct error *error)
{
    const uint32_t size = (uint32_t)queue->newest.size;
    if (!queue->spool)
        queue->spool = spool_new(queue->budget);
    if (spool_append(queue->spool, (struct slice){(const char *)&size, sizeof size}, error) < 0 ||
        spool_append(queue->spool, buffer_slice(&queue->newest), error) < 0)
        return -error->number;
    queue->spool_written = spool_size(queue->spool);
    buffer_resize(&queue->newest, 0);
    return 0;
}

int output_queue_add(struct output_queue *queue, enum event_stream stream, struct slice bytes,
                     struct error *error)
{
    const struct piece_header header = {stream, (uint32_t)bytes.size};
    buffer_append(&queue->newest, &header, sizeof header);
    buffer_append(&queue->newest, bytes.data, bytes.size);
    alloc_require(!queue->newest.failed);
    return queue->newest.size < BLOCK_BYTES ? 0 : write_block(queue, error);
}

bool output_queue_is_empty(const struct output_queue *queue)
{
    return queue->taken == queue->oldest.size && queue->spool_written == 0 && queue->newest.size == 0;
}

static int read_spool(struct output_queue *queue, void *into, size_t size, struct error *error)
{
    if (pread(spool_fd(queue->spool), into, size, queue->spool_read) != (ssize_t)size)
        return error_set(error, EIO, "cannot read the worker's spool (--spool-dir)");
    queue->spool_read += (int64_t)size;
    return 0;
}

static int next_block(struct output_queue *queue, struct error *error)
{
    buffer_release(&queue->oldest);
    queue->taken = 0;
    if (queue->spool_written == 0) {
        queue->oldest = buffer_take(&queue->newest);
        return 0;
    }
    uint32_t size;
    if (read_spool(queue, &size, sizeof size, error) < 0 ||
        read_spool(queue, alloc_checked(buffer_reserve(&queue->oldest, size)), size, error) < 0)
        return -error->number;
    buffer_resize(&queue->oldest, size);
    if (queue->spool_read == queue->spool_written)
        release_spool(queue);
    return 0;
}

int output_queue_take(struct output_queue *queue, enum event_stream *stream, struct slice *bytes,
                      struct error *error)
{
    if (queue->taken == queue->oldest.size && next_block(queue, error) < 0)
        return -error->number;
    struct piece_header header;
    memcpy(&header, queue->oldest.data + queue->taken, sizeof header);
    *stream = header.stream;
    *bytes = (struct slice){queue->oldest.data + queue->taken + sizeof header, header.size};
    queue->taken += sizeof header + header.size;
    return 0;
}
