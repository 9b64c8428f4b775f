/* The kit: the agent, its seccomp programs, and the few files that every sandbox gets over its image's. */
#pragma once

#include "common/base/buffer.h"

#define KIT_CPUS_FILE "cpus-%d" /* what libc counts the CPUs from */
#define KIT_SUBPROCESS_FILTER "task.bpf"
#define KIT_VOLUME_SUBPROCESS_FILTER "volume-task.bpf"
#define KIT_EMPTY_FILE "empty"
#define KIT_LAST_FILE "complete"

enum {
    KIT_MAX_CPUS = 64,
};

/* The same bytes for the same build. */
int kit_archive_build(struct buffer *tar, struct error *error);
