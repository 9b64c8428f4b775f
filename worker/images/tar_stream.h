/* Reads a tar in any compression, and computes the digest of its uncompressed bytes. */
#pragma once

#include "common/base/digest.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdint.h>

#define TAR_MAX_BYTES (INT64_C(64) << 30)

/* `tar` is positioned at the entry's data. */
typedef int tar_visit_fn(void *context, struct archive *tar, struct archive_entry *entry,
                         struct error *error);

/* Reads `fd` from its offset to its end. */
int tar_stream_read(int fd, tar_visit_fn *visit, void *context, char digest[SHA256_TEXT_SIZE],
                    struct error *error);

/* Turns libarchive's last failure into `error`. */
int tar_stream_failure(struct archive *archive, struct error *error);

/* The digest of a file's own bytes. The descriptor's offset does not change. */
int tar_stream_file_digest(int fd, char digest[SHA256_TEXT_SIZE], struct error *error);
