/* What the runtime makes of an engine's description of itself. */
#pragma once

#include "common/json/text.h"

/* The LIMIT_BIT of each limit that the engine lacks a cgroup controller for, from Docker's /info. */
unsigned engine_info_unenforced(const json_t *info);

/* The same from /libpod/info. Podman's imitation of /info looks for the files of cgroups v1 alone. */
unsigned engine_info_unenforced_by_podman(const json_t *libpod_info);

/* Whether the OCI runtime's name or program says that it is gVisor. NULL stands for the engine's default. */
bool engine_info_is_gvisor(const json_t *info, const char *oci_runtime);
