#include "common/linux/kernel_file.h"

#include "common/alloc/alloc.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    READ_STEP = 4096,
};

int kernel_file_write(int folder, const char *name, struct error *error, const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        return error_errno(error, "cannot write \"%s\" to %s", text, name);
    return 0;
}

int kernel_file_read(int folder, const char *name, struct buffer *text, struct error *error)
{
    buffer_resize(text, 0);
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    for (;;) {
        char *end = alloc_checked(buffer_reserve(text, READ_STEP));
        ssize_t got = fd < 0 ? -1 : read(fd, end, READ_STEP);
        if (got <= 0)
            return got < 0 ? error_errno(error, "cannot read %s", name) : 0;
        buffer_resize(text, text->size + (size_t)got);
    }
}

bool kernel_file_has_word(const char *list, const char *separators, const char *word)
{
    while (*(list += strspn(list, separators))) {
        size_t size = strcspn(list, separators);
        if (slice_is((struct slice){list, size}, word))
            return true;
        list += size;
    }
    return false;
}
