/*
 * The agent sends what is in the ring before what is in the pipe. So output keeps its order as long as the
 * job appends only while the pipe is empty. To ask the kernel that at every write would cost too much, and
 * three rules stand in for it:
 *
 *   - The first DIRECT_WRITES go to the pipe, so a job that prints little never uses the ring.
 *   - The kernel is asked after a flush, after a direct write, and after any pause that is long enough for
 *     the job to have had something else write.
 *   - If something else has written, the next DIRECT_WRITES go to the pipe again.
 *
 * System calls are made by number, because the C libraries differ in which names they export.
 */
#include "worker/guest/startup/python/ring_writer.h"

#include "worker/guest/channel/output_ring.h"
#include "worker/guest/startup/python/cpython.h"

#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

enum {
    DIRECT_WRITES = 1000,
    PAUSE_NS = 2000,
    MOST_WAIT_NS = 100000000,
    NS_PER_S = 1000000000,
};

static struct output_ring *ring;
static int direct_writes_left = DIRECT_WRITES;
static bool must_check, has_live_input;
static int64_t last_append_ns;
static uint32_t own_bytes, others_bytes; /* written to the pipe by this process, and by others */

void ring_writer_open(void)
{
    struct stat status;
    if (syscall(SYS_fcntl, OUTPUT_RING_FD, F_GET_SEALS) != OUTPUT_RING_SEALS ||
        syscall(SYS_fstat, OUTPUT_RING_FD, &status) < 0 || status.st_size != sizeof *ring)
        return;
    void *memory =
        (void *)syscall(SYS_mmap, NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, OUTPUT_RING_FD, 0L);
    syscall(SYS_close, OUTPUT_RING_FD);
    ring = memory == MAP_FAILED ? NULL : memory;
    has_live_input = syscall(SYS_fstat, STDIN_FILENO, &status) < 0 || !S_ISREG(status.st_mode);
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* The job may have put something else at descriptor 1. */
static bool has_agents_pipe(void)
{
    struct stat status;
    return syscall(SYS_fstat, STDOUT_FILENO, &status) == 0 && S_ISFIFO(status.st_mode) &&
           status.st_ino == ring->pipe_inode;
}

/* A forked child has the ring too, and it belongs to whichever process first needs it. */
static bool claim_ring(void)
{
    const int32_t pid = (int32_t)syscall(SYS_getpid);
    int32_t writer = 0;
    return atomic_compare_exchange_strong(&ring->writer, &writer, pid) || writer == pid;
}

static bool is_pipe_empty(void)
{
    int unread;
    return syscall(SYS_ioctl, STDOUT_FILENO, FIONREAD, &unread) == 0 && unread == 0;
}

/* Waits for one read by the agent at most. */
static bool await_empty_pipe(void)
{
    _Atomic uint32_t *piped = &ring->piped;
    const uint32_t before = *piped;
    if (is_pipe_empty())
        return true;
    void *thread = PyEval_SaveThread();
    syscall(SYS_futex, piped, FUTEX_WAIT, before, &(struct timespec){.tv_nsec = MOST_WAIT_NS});
    PyEval_RestoreThread(thread);
    /* Another thread may have closed the stream. */
    return ring && is_pipe_empty();
}

static bool may_use_ring(void)
{
    if (!has_agents_pipe() || !claim_ring() || !await_empty_pipe())
        return false;
    /* The agent counts what it has read a moment later, so the difference can also be negative. */
    const int32_t gain = (int32_t)(ring->piped - own_bytes - others_bytes);
    others_bytes += (uint32_t)MAX(gain, 0);
    return gain <= 0;
}

bool ring_writer_append(const char *bytes, size_t size)
{
    if (!ring || direct_writes_left > 0 || size > OUTPUT_RING_BYTES)
        return false;
    int64_t now = now_ns();
    if (must_check || now - last_append_ns > PAUSE_NS) {
        if (!may_use_ring()) {
            direct_writes_left = DIRECT_WRITES;
            return false;
        }
        must_check = false;
        now = now_ns();
    }
    last_append_ns = now;

    /* The direct write that follows wakes the agent, which then empties the ring. */
    const uint32_t written = ring->written;
    if (size > OUTPUT_RING_BYTES - (written - ring->taken))
        return false;
    const size_t start = written % OUTPUT_RING_BYTES, first = MIN(size, OUTPUT_RING_BYTES - start);
    memcpy(ring->bytes + start, bytes, first);
    if (first < size)
        memcpy(ring->bytes, bytes + first, size - first);
    atomic_store_explicit(&ring->written, written + (uint32_t)size, memory_order_release);
    return true;
}

void ring_writer_count_direct(size_t size)
{
    own_bytes += (uint32_t)size;
    must_check = true;
    if (direct_writes_left > 0)
        direct_writes_left--;
}

void ring_writer_flush(void)
{
    must_check = true;
    /* Someone may be waiting to answer, and the agent looks at the ring only now and then. */
    if (has_live_input)
        direct_writes_left = DIRECT_WRITES;
}

void ring_writer_close(void)
{
    ring = NULL;
}
