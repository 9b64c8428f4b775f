#pragma once

#include "worker/sandbox/sandbox.h"

/* As the sandbox's user: removes whatever has that path, and makes an empty folder there. */
void sandbox_reset_folder(struct sandbox *sandbox, const char *path, sandbox_done_fn *done, void *context);
