/* A runtime makes and destroys sandboxes. What happens inside one is in worker/sandbox/sandbox.h. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/config/settings.h"

#include <event2/event.h>

struct runtime;

/* How many of the worker's file descriptors a sandbox holds, on the runtime that the settings name. */
int64_t runtime_sandbox_descriptors(const struct settings *settings);

/*
 * Opens the runtime that the settings name, locks the state folder if there is one, and removes what an
 * earlier worker left. It forks, so call it before the first thread starts. Fails if a limit cannot be
 * enforced and the settings do not allow that. `settings` and `base` must outlive the runtime.
 */
int runtime_open(struct event_base *base, const struct settings *settings, struct runtime **runtime,
                 struct error *error);

/* Call it after destroying every sandbox. Returns once nothing is left of them. */
void runtime_close(struct runtime *runtime);

/* Fails, with the reason, while no sandbox can be made. Does not block. */
int runtime_check_health(struct runtime *runtime, struct error *error);

/* The LIMIT_BIT of each limit that does not hold on this machine. */
unsigned runtime_unenforced(const struct runtime *runtime);

/* The operator's --image, else the runtime's own. */
const char *runtime_default_image(const struct runtime *runtime);

/* Adds the known images, and returns whether others can be pulled. Quick enough for every heartbeat. */
bool runtime_list_images(struct runtime *runtime, struct string_list *images);

/* Whether a sandbox of the default image finds `program` on its PATH. */
bool runtime_has_program(const struct runtime *runtime, const char *program);

/* Prints which limits this machine can enforce, and how to get the rest. True if it enforces all. */
bool runtime_doctor(const struct settings *settings, FILE *out);
