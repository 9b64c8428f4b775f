/* Parses /proc/self/mountinfo, which unlike getmntent(3) says which part of a file system is mounted. */
#pragma once

#include <stdbool.h>

struct mount_entry {
    const char *root;
    const char *point;
    const char *type;
    const char *super_options;
};

/* Takes the next line off `*text`, which is changed in place. `entry` points into it. False at the end. */
bool mountinfo_next(char **text, struct mount_entry *entry);
