/* Copies files out of a session. A destination of "-" is stdout. */
#pragma once

#include "client/cli/cp/copy.h"

void copy_out(struct copy *copy, const char *const *sources, size_t count, const char *destination);
