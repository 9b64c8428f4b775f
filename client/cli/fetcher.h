/* Fetches files and folders from a session to a folder here, several at a time. */
#pragma once

#include "client/cli/copy.h"

/*
 * `description` is the `data` of file.stat for `remote`. `local` is beneath `root_fd`, and nothing is written
 * outside it.
 */
void fetch_tree(struct copy *copy, const char *remote, const json_t *description, int root_fd,
                const char *local);

/* True once all of the file is written to `fd`. */
bool fetch_stream(struct copy *copy, const char *remote, int64_t size, int fd);
