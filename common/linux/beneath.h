/* Paths in a tree that somebody else controls. The kernel keeps each look-up inside it: see openat2(2). */
#pragma once

#include <stdbool.h>

enum link_rule {
    LINKS_REFUSED, /* ELOOP for any link */
    LINKS_WITHIN,  /* EXDEV for one that leads out */
    LINKS_ROOTED,  /* as if the tree were the root */
};

/* Like openat(), with a relative `path`; an empty one is the tree itself. Returns -1 and sets errno. */
int beneath_open(int tree, const char *path, int flags, enum link_rule rule);

/* An O_PATH descriptor of that folder, which is made with its parents if `create`. Fails likewise. */
int beneath_folder(int tree, const char *path, bool create, enum link_rule rule);

/* The same for the folder that holds `path`. `*name` is then the last name in `path`. */
int beneath_parent(int tree, const char *path, bool create, enum link_rule rule, const char **name);
