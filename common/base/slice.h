/* Borrowed bytes. They may hold NULs and need not end in one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct slice {
    const char *data; /* NULL means absent, which is not the same as empty */
    size_t size;
};

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, text ? strlen(text) : 0};
}

/* What follows the first `size` bytes, which the slice must have. */
static inline struct slice slice_skip(struct slice slice, size_t size)
{
    return (struct slice){slice.data + size, slice.size - size};
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool slice_is(struct slice slice, const char *text)
{
    return slice_equal(slice, slice_of(text));
}

static inline bool slice_starts_with(struct slice slice, const char *start)
{
    return slice.size >= strlen(start) && slice_is((struct slice){slice.data, strlen(start)}, start);
}

static inline bool text_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool slice_has_nul(struct slice slice)
{
    return slice.size > 0 && memchr(slice.data, '\0', slice.size);
}
