/* Reads /proc/self/mountinfo (see proc(5)), which unlike getmntent(3) tells what part of a tree is mounted.
 */
#pragma once

#include <stdbool.h>

struct mount_entry {
    const char *root;
    const char *point;
    const char *type;
    const char *super_options;
};

/* Takes the next line off `*text`, which it changes and `entry` borrows. False at the end. */
bool mountinfo_next(char **text, struct mount_entry *entry);
