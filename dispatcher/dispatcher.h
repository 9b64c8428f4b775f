/* The dispatcher: admits jobs, publishes the results that no worker will, and reclaims. */
#pragma once

#include "common/config/settings.h"

#include <event2/event.h>

/* Runs the loop until a signal has stopped it. */
int dispatcher_run(struct event_base *base, const struct settings *settings, struct error *error);
