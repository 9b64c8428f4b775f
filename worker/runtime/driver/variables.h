/* A program's variables. */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

/* Each list is of NAME=value and NULL-terminated, or is NULL. A later one wins. */
struct variable_sources {
    int64_t cpus; /* the sandbox's limit, in thousandths */
    const char *const *image;
    const char *path_prefix; /* NULL, or what goes before the PATH so far */
    const char *const *added;
    const char *const *proxy;
    const char *const *chosen;
};

/* Appends NAME=value strings, each with its NUL: the sandbox's own and these, with each name once. */
void variables_append(struct buffer *strings, const struct variable_sources *sources);
