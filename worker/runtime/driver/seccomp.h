/*
 * The seccomp policy has two layers. Loading a filter compiles it, but inheriting one is free. So the long
 * allow list is loaded once, and each subprocess adds only a short filter that denies the set-up's calls.
 */
#pragma once

#include "common/base/error.h"

enum seccomp_layer {
    SECCOMP_ALLOW_LIST,
    SECCOMP_SUBPROCESS,
    SECCOMP_VOLUME_SUBPROCESS, /* for a sandbox with a writable volume: also denies setuid and setgid bits */
};

/* Confines the calling process and everything that it starts. */
int seccomp_load_allow_list(struct error *error);

/* Returns a descriptor of a file with the layer's BPF program, or a negative errno. */
int seccomp_export_layer(enum seccomp_layer layer, struct error *error);
