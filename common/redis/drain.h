/* An operator's order that a worker take nothing new. It needs Redis alone, and no membership. */
#pragma once

#include "common/config/settings.h"

/* Blocks until Redis has the order, and gives how many sessions the worker has. ENOENT: it is not there. */
int drain_order(const struct settings *settings, const char *id, int64_t *sessions, struct error *error);
