/* Reads the process's environment variables. */
#pragma once

#include <stdlib.h>

/* Returns NULL if the variable is not set, or is empty. */
static inline const char *variable_value(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
