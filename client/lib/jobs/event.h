/* Makes the events that libsandq hands out. */
#pragma once

#include "common/base/slice.h"
#include "sandq/sandq.h"

/* Calls `function`, unless `text` is no event. */
void event_deliver(struct slice text, void *user_data, sandq_event_function *function, void *context);
