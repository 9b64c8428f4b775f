#include "common/base/buffer.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

enum {
    FIRST_CAPACITY = 64,
    READ_STEP = 16384,
};

void buffer_release(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

char *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (buffer->failed || more > SIZE_MAX / 4 - buffer->size) {
        buffer->failed = true;
        return NULL;
    }
    size_t needed = buffer->size + more + 1;
    if (needed > buffer->capacity) {
        size_t capacity = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
        if (capacity < needed)
            capacity = needed;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        data[buffer->size] = '\0';
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size)
{
    if (size >= buffer->capacity)
        return;
    buffer->size = size;
    buffer->data[size] = '\0';
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    char *end = buffer_reserve(buffer, size);
    if (!end)
        return;
    if (size > 0)
        memcpy(end, data, size);
    buffer_resize(buffer, buffer->size + size);
}

void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) {
        buffer->failed = true;
        return;
    }
    buffer_append(buffer, text, (size_t)size);
    free(text);
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    size_t left = size < buffer->size ? buffer->size - size : 0;
    if (left > 0)
        memmove(buffer->data, buffer->data + size, left);
    buffer_resize(buffer, left);
}

int buffer_read_file(struct buffer *buffer, const char *path, size_t max_size, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);

    for (size_t total = 0; total <= max_size;) {
        char *end = buffer_reserve(buffer, READ_STEP);
        if (!end)
            return error_no_memory(error);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, end, READ_STEP));
        if (got < 0)
            return error_errno(error, "cannot read %s", path);
        if (got == 0)
            return 0;
        buffer_resize(buffer, buffer->size + (size_t)got);
        total += (size_t)got;
    }
    return error_set(error, EFBIG, "%s is larger than %zu bytes", path, max_size);
}
