#include "common/alloc/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void alloc_require(bool succeeded)
{
    if (!succeeded) {
        fputs("out of memory\n", stderr);
        abort();
    }
}

void *alloc_checked(void *pointer)
{
    alloc_require(pointer != NULL);
    return pointer;
}

void *alloc_zeroed(size_t count, size_t size)
{
    return alloc_checked(calloc(count ? count : 1, size ? size : 1));
}

char *alloc_string(const char *text)
{
    return alloc_checked(strdup(text));
}

char *alloc_printf(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return alloc_checked(size < 0 ? NULL : text);
}

char *alloc_copy(const void *data, size_t size)
{
    char *copy = alloc_checked(malloc(size + 1));
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

struct slice alloc_slice(struct slice bytes)
{
    return (struct slice){bytes.data ? alloc_copy(bytes.data, bytes.size) : NULL, bytes.size};
}
