/* The template's life: it answers each knock with a fork in that agent's sandbox (see door.h). */
#pragma once

#include <stdbool.h>

bool fork_server_has_threads(void);

/* Returns only in a fork, with its line. That is in all of the agent's namespaces, with every capability. */
int fork_server_run(void);
