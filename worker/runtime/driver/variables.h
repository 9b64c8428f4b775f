/* Builds a program's environment variables. */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>

/* Each list holds NAME=value strings and ends in NULL, or is NULL. Later fields override earlier ones. */
struct variable_sources {
    int64_t cpus; /* the sandbox's limit, in thousandths */
    const char *const *image;
    const char *path_prefix; /* NULL, or what goes before the PATH so far */
    const char *const *added;
    const char *const *proxy;
    const char *const *chosen;
};

/* Appends the sandbox's own variables and these, sorted, with each name once and a NUL after each. */
void variables_append(struct buffer *strings, const struct variable_sources *sources);
