/*
 * The seccomp policy, in two layers. Loading a filter compiles it, but inheriting one is free. So the long
 * allow list is loaded once, in the helper, and each subprocess adds only a short list of what the set-up
 * needed.
 */
#pragma once

#include "common/base/error.h"

/* Binds the calling process and everything that it starts. */
int filter_load_allow_list(struct error *error);

/* A file with the first layer, for a runtime whose agent has to load it. */
int filter_export_allow_list(int *fd, struct error *error);

/* A file with the second layer, for AGENT_FD_FILTER. */
int filter_export_for_subprocesses(int *fd, struct error *error);

/* The same, for subprocesses with a writable volume: they can make nothing setuid or setgid. */
int filter_export_for_volume_subprocesses(int *fd, struct error *error);
