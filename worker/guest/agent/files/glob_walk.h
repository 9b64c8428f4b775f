/* Finds the regular files that a glob names. It is glob(3) with `**`, and with no list held in memory. */
#pragma once

typedef void glob_found_fn(void *context, const char *path);

/*
 * `**` as a whole component spans any number of folders, and as the last one names every file beneath. It
 * follows no link to a folder, so it cannot loop. As in a shell, only a dot matches a leading dot. Paths come
 * without `.` components, and a glob with `**` twice may give one twice.
 */
void glob_walk(const char *glob, glob_found_fn *found, void *context);
