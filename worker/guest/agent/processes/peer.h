/* Finds the process at the other end of a connection on loopback. */
#pragma once

#include <stdbool.h>

/* Whether a process of `tree` holds the other end of the accepted socket `fd`. False if unknown. */
bool peer_is_in_tree(int fd, int tree);
