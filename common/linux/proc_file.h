/* Reads the small files of /proc/PID. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum {
    PROC_FILE_SIZE = 4096,
};

/* Returns `text`, which is empty if the process has gone. */
const char *proc_file_read(pid_t pid, const char *name, char text[PROC_FILE_SIZE]);

/* As proc_file_read(), for a file that is kept open. */
const char *proc_file_reread(int fd, char text[PROC_FILE_SIZE]);

/* What follows `key` where that starts a line, or "". */
const char *proc_file_after(const char *text, const char *key);

/* The number that follows `key`, or 0. */
int64_t proc_file_number(const char *text, const char *key);
