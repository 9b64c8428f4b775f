#include "worker/guest/channel/output_ring.h"

#include "common/base/cleanup.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int output_ring_create(void)
{
    AUTO_CLOSE int fd = memfd_create("stdout", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Without the seals, a job could shrink the file and so end the agent with SIGBUS. */
    if (fd < 0 || ftruncate(fd, sizeof(struct output_ring)) < 0 ||
        fcntl(fd, F_ADD_SEALS, OUTPUT_RING_SEALS) < 0)
        return -1;
    return TAKE_FD(fd);
}

/* If mapping fails, the job never learns the pipe's inode, and keeps writing to the pipe. */
static void map_ring(struct ring_reader *reader, int pipe_fd)
{
    AUTO_CLOSE int fd = TAKE_FD(reader->fd);
    struct stat pipe;
    if (fstat(pipe_fd, &pipe) < 0)
        return;
    void *memory = mmap(NULL, sizeof *reader->mapped, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return;
    reader->mapped = memory;
    reader->mapped->pipe_inode = pipe.st_ino;
}

void ring_reader_count_piped(struct ring_reader *reader, int pipe_fd, size_t size)
{
    if (reader->fd >= 0)
        map_ring(reader, pipe_fd);
    if (!reader->mapped)
        return;
    reader->piped += (uint32_t)size;
    reader->mapped->piped = reader->piped;
    if (reader->mapped->writer)
        syscall(SYS_futex, &reader->mapped->piped, FUTEX_WAKE, INT_MAX);
}

void ring_reader_drain(struct ring_reader *reader, void (*take)(void *context, struct slice bytes),
                       void *context)
{
    if (!reader->mapped)
        return;
    const uint32_t waiting = reader->mapped->written - reader->taken;
    for (uint32_t left = MIN(waiting, OUTPUT_RING_BYTES); left > 0;) {
        const uint32_t start = reader->taken % OUTPUT_RING_BYTES, size = MIN(left, OUTPUT_RING_BYTES - start);
        take(context, (struct slice){reader->mapped->bytes + start, size});
        reader->taken += size;
        left -= size;
    }
    reader->mapped->taken = reader->taken;
}

void ring_reader_close(struct ring_reader *reader)
{
    close_at(&reader->fd);
    if (reader->mapped)
        munmap(TAKE_PTR(reader->mapped), sizeof(struct output_ring));
}
