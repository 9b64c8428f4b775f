#include "worker/guest/agent/processes/static_data.h"

#include "common/base/cleanup.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MAX_SEGMENTS = 32,
};

/* The kernel accounts for this mapping as it does for a segment's, under any overcommit setting. */
static bool can_allocate(size_t size)
{
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return errno != ENOMEM;
    munmap(block, size);
    return true;
}

bool static_data_is_refused(const char *path)
{
    /* A name without a slash is one of the image's tools, to be found on the PATH. */
    AUTO_CLOSE int fd = strchr(path, '/') ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    Elf64_Ehdr header;
    if (fd < 0 || pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;

    Elf64_Phdr segments[MAX_SEGMENTS];
    ssize_t got = pread(fd, segments, sizeof segments, (off_t)header.e_phoff);
    for (ssize_t i = 0; i < header.e_phnum && i < got / (ssize_t)sizeof *segments; i++) {
        const Elf64_Phdr *segment = &segments[i];
        if (segment->p_type == PT_LOAD && segment->p_memsz > segment->p_filesz &&
            !can_allocate(segment->p_memsz - segment->p_filesz)) {
            dprintf(STDERR_FILENO, "%s: cannot allocate its %zu bytes of static data\n", path,
                    (size_t)segment->p_memsz);
            return true;
        }
    }
    return false;
}
