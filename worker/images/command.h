/* `sandq-worker image ...`. */
#pragma once

#include "common/config/settings.h"

/* `words` follow "image". Returns the exit code. */
int image_command(const struct settings *settings, const char *const *words, size_t count);
