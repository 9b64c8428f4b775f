/* One tenant's blobs, as an background_op's work sees them: every call blocks. blobs_explain() reads the
 * errors. */
#pragma once

#include "worker/services/blobs/blobs.h"
#include "worker/services/blobs/store/blob_store.h"
#include "worker/services/blobs/store/keys.h"

struct tenant_blobs {
    struct blobs *blobs;
    struct store *store;
    struct sha256_hex tenant;
    const atomic_bool *stop;
};

/* A whole blob in a file, which is the spool's unless that is NULL. */
struct blob_file {
    int fd;
    int64_t size;
    struct spool *spool;
};

/* -EFBIG for more than a blob may have. */
int tenant_blobs_check_size(const struct tenant_blobs *tenant_blobs, int64_t size, struct error *error);

/* Stores or renews it, and gives its digest. -EINVAL if that is not `expected`, which may be empty. */
int tenant_blobs_put(const struct tenant_blobs *tenant_blobs, struct payload payload,
                     const struct sha256_hex *expected, struct sha256_hex *digest, struct error *error);

/* Appends as much of the range as there is, and returns the blob's size. If that is all of it, it is
 * verified. */
int64_t tenant_blobs_read(const struct tenant_blobs *tenant_blobs, const struct sha256_hex *digest,
                          struct range range, struct buffer *bytes, struct error *error);

/* It is verified. */
int tenant_blobs_open(const struct tenant_blobs *tenant_blobs, const struct sha256_hex *digest,
                      struct blob_file *file, struct error *error);

/* Takes `spool`. */
struct blob_file blob_file_of_spool(struct spool *spool);

void blob_file_close(struct blob_file *file);
