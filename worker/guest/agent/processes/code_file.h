/* A `run` job's source file, in AGENT_CODE_DIR. That is not on the sandbox's disk, which may be full. */
#pragma once

#include "common/base/slice.h"

#include <stdint.h>

/* Writes the code, and the startup files that `flags` ask for. Returns 0 or a negative errno. */
int code_file_write(const char *name, struct slice code, uint32_t flags);

void code_file_remove(const char *name, uint32_t flags);
