/* Finds out who is at the other end of a connection on loopback. */
#pragma once

#include <stdbool.h>

/* Whether a process of that tree holds the socket that `fd` was accepted from. False if that cannot be told.
 */
bool peer_is_in_tree(int fd, int tree);
