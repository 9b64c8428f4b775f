/*
 * The helper: a process that does all that blocks (cloning, mounting, making and removing cgroups) on the
 * worker's orders. When its socket closes, also because the worker was killed, it clears everything away.
 *
 * It is a program of its own, embedded in the worker. Every sandbox starts as a copy of it, and a copy of the
 * worker, with its dozens of libraries, takes much longer to make and to discard.
 */
#pragma once

#include "common/config/settings.h"
#include "worker/runtime/native/cgroups/tree.h"

#include <sys/types.h>

#define HELPER_NAME "sandq-helper"

/* Its first packet is the struct cgroup_tree, whose descriptors it inherits. The rest comes as arguments. */
enum helper_argument {
    HELPER_ARGUMENT_SOCKET = 1,
    HELPER_ARGUMENT_FIRST_UID,
    HELPER_ARGUMENT_LOG_LEVEL,
    HELPER_ARGUMENT_LOG_FORMAT,
    HELPER_ARGUMENT_WARM_TEMPLATES, /* 0 for --no-warm */
    HELPER_ARGUMENT_WARM_MIB,
    HELPER_ARGUMENT_PRELOAD, /* with commas between them */
    HELPER_ARGUMENT_PATHS,   /* each home's parent_path, then the folders of CDI specs */
};
