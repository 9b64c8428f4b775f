/* Opens paths in an untrusted tree. The kernel keeps each look-up inside the tree: see openat2(2). */
#pragma once

#include <stdbool.h>

enum link_rule {
    LINKS_REFUSED, /* ELOOP for any link */
    LINKS_WITHIN,  /* EXDEV for a link that leads out */
    LINKS_ROOTED,  /* as if the tree were the root */
};

/* Like openat(), with a relative `path`; an empty one is the tree itself. Returns -1 and sets errno. */
int beneath_open(int tree, const char *path, int flags, enum link_rule rule);

/* Opens a folder with O_PATH. With `create`, it first makes the folder and its parents. */
int beneath_folder(int tree, const char *path, bool create, enum link_rule rule);

/* As beneath_folder(), for the folder that holds `path`. `*name` gets the last name in `path`. */
int beneath_parent(int tree, const char *path, bool create, enum link_rule rule, const char **name);
