/* The `sandq-worker image` commands. */
#pragma once

#include "common/config/settings.h"

/* `words` are the arguments after "image". Returns the exit code. */
int image_command(const struct settings *settings, const char *const *words, size_t count);
