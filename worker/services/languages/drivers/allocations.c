/*
 * Linked into each C and C++ program with the linker's --wrap, to tell a crash on the result of a refused
 * allocation from any other. It does nothing until one is refused. crash_reports.json has its message.
 *
 * It is built with the worker but runs in any image, so it uses only what every C library has.
 */
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define DECLARE_WRAPPER(name, ...)                           \
    void *real_##name(__VA_ARGS__) __asm__("__real_" #name); \
    void *wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name)

DECLARE_WRAPPER(malloc, size_t size);
DECLARE_WRAPPER(calloc, size_t count, size_t size);
DECLARE_WRAPPER(realloc, void *old, size_t size);
DECLARE_WRAPPER(aligned_alloc, size_t alignment, size_t size);
DECLARE_WRAPPER(mmap, void *address, size_t size, int protection, int flags, int fd, off_t offset);

/* In .bss this would follow the program's own arrays, and code cannot reach past 2 GiB of those. */
static volatile size_t largest_refused __attribute__((section(".data")));

/* The block would have begun at the null pointer, or at MAP_FAILED just before it. */
static void on_fault(int number, siginfo_t *fault, __attribute__((unused)) void *context)
{
    static const char report[] = "sandq: the program used the result of an allocation that was refused\n";
    if (fault->si_code == SEGV_MAPERR && (uintptr_t)fault->si_addr + 1 <= largest_refused)
        (void)!write(STDERR_FILENO, report, sizeof report - 1);
    raise(number);
}

/* A SIGSEGV handler that the program has set is left in place. */
static void note_refusal(size_t size)
{
    int saved = errno;
    if (size > largest_refused)
        largest_refused = size;
    const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_RESETHAND};
    struct sigaction present;
    if (sigaction(SIGSEGV, NULL, &present) == 0 && present.sa_handler == SIG_DFL)
        sigaction(SIGSEGV, &action, NULL);
    errno = saved;
}

static void *checked(void *block, size_t size)
{
    if (!block && size > 0 && errno == ENOMEM)
        note_refusal(size);
    return block;
}

void *wrapped_malloc(size_t size)
{
    return checked(real_malloc(size), size);
}

void *wrapped_calloc(size_t count, size_t size)
{
    size_t total;
    return checked(real_calloc(count, size), __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

void *wrapped_realloc(void *old, size_t size)
{
    return checked(real_realloc(old, size), size);
}

void *wrapped_aligned_alloc(size_t alignment, size_t size)
{
    return checked(real_aligned_alloc(alignment, size), size);
}

void *wrapped_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *block = real_mmap(address, size, protection, flags, fd, offset);
    if (block == MAP_FAILED && errno == ENOMEM)
        note_refusal(size);
    return block;
}
