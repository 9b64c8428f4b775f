/* The template's loop: it answers each fork request with a child in that sandbox (see template_socket.h). */
#pragma once

#include <stdbool.h>

bool fork_server_has_threads(void);

/* Returns the reply socket, only in a fork. The fork is in the agent's namespaces, with every capability. */
int fork_server_run(void);
