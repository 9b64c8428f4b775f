/* Reads a file operation's arguments, and writes its answer (see file_ops.h). */
#pragma once

#include "worker/guest/channel/file_ops.h"

#include <stddef.h>
#include <sys/stat.h>

enum {
    FILE_CHUNK_BYTES = 65536,
};

struct file_verb {
    const char *name;
    size_t argument_count;
    int (*run)(char **arguments); /* those after the verb; returns 0 or an errno */
};

/* Runs the verb that the first argument names, or returns ENOSYS. `verbs` ends with a zeroed entry. */
int file_op_dispatch(const struct file_verb *verbs, char **arguments);

int64_t file_op_number(const char *argument, int64_t otherwise);

struct file_metadata file_op_metadata(const struct stat *status);

/* These exit if standard output cannot be written. */
void file_op_send(const void *data, size_t size);
void file_op_send_entry(int folder, const char *name, const struct stat *status);
