/* The process's environment. */
#pragma once

#include <stdlib.h>

/* NULL if it is not set, or is empty. */
static inline const char *variable_value(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
