/* The installers that jobs may use, and the package mirror that serves them. */
#pragma once

#include "worker/services/network/network.h"

struct packages;

/* Reads the settings, and the configuration of the worker's own pip and npm. */
int packages_open(struct event_base *base, const struct settings *settings, struct network *network,
                  struct packages **packages, struct error *error);

/* Accepts NULL. */
void packages_close(struct packages *packages);

/* Returns NULL if `installer` is NULL or an unknown name. */
const struct tool_setup *packages_find_setup(const struct packages *packages, const char *installer);

struct mirror *packages_mirror(struct packages *packages);
