/*
 * Owned bytes that grow, followed by a NUL once anything was appended. Zeroed is empty. `failed` stays set
 * after a failed allocation, so a series of appends is checked once, at its end.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"
#include "common/base/slice.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

#define AUTO_BUFFER CLEANUP(buffer_release)

void buffer_release(struct buffer *buffer);

/* Room for `more` bytes at the end, or NULL. Follow it with buffer_resize(). */
char *buffer_reserve(struct buffer *buffer, size_t more);

/* Sets the size, within what is there or was reserved. */
void buffer_resize(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_drop_front(struct buffer *buffer, size_t size);

/* Appends a whole file; -EFBIG past `max_size`. */
int buffer_read_file(struct buffer *buffer, const char *path, size_t max_size, struct error *error);

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data ? buffer->data : "", buffer->size};
}

/* Moves the contents out. */
static inline struct buffer buffer_take(struct buffer *buffer)
{
    return TAKE_AND_LEAVE(*buffer, (struct buffer){0});
}
