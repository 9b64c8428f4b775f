/* One tenant's blobs. Every call blocks, and blobs_explain() turns its error into a problem. */
#pragma once

#include "worker/services/blobs/blobs.h"
#include "worker/services/blobs/store/blob_store.h"
#include "worker/services/blobs/store/keys.h"

struct tenant_blobs {
    struct blobs *blobs;
    struct blob_store *store;
    struct sha256_hex name_digest;
    const atomic_bool *stop;
};

/* A whole blob in a file. The spool owns the descriptor, unless `spool` is NULL. */
struct blob_file {
    int fd;
    int64_t size;
    struct spool *spool;
};

/* -EFBIG if a blob cannot be that large. */
int tenant_blobs_check_size(const struct tenant_blobs *tenant, int64_t size, struct error *error);

/* Stores or renews a blob, and gives its digest. -EINVAL if that differs from a non-empty `expected`. */
int tenant_blobs_put(const struct tenant_blobs *tenant, struct blob_content content,
                     const struct sha256_hex *expected, struct sha256_hex *digest, struct error *error);

/* Appends as much of the range as exists, and returns the blob's size. A whole blob is verified. */
int64_t tenant_blobs_read(const struct tenant_blobs *tenant, const struct sha256_hex *digest,
                          struct byte_range range, struct buffer *bytes, struct error *error);

/* Verifies the blob against its digest. */
int tenant_blobs_open(const struct tenant_blobs *tenant, const struct sha256_hex *digest,
                      struct blob_file *file, struct error *error);

/* Takes `spool`. */
struct blob_file blob_file_of_spool(struct spool *spool);

void blob_file_close(struct blob_file *file);
