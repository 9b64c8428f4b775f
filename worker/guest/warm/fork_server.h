/* The template's loop: it answers each fork request with a child in that sandbox (see template_socket.h). */
#pragma once

#include <stdbool.h>

bool fork_server_has_threads(void);

/* Returns only in a fork, with its reply socket. The fork has the agent's namespaces, and every capability.
 */
int fork_server_run(void);
