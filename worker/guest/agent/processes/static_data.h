/* The kernel kills a program whose static data it cannot allocate with SIGSEGV, which would look like a bug.
 */
#pragma once

#include <stdbool.h>

/* Whether the kernel would refuse the static data of the ELF program at `path`. If so, it says that on
 * stderr. */
bool static_data_is_refused(const char *path);
