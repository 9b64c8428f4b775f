/* One tenant's blobs, as an errand's work sees them: every call blocks. blobs_explain() reads the errors. */
#pragma once

#include "worker/blobs/blobs.h"
#include "worker/blobs/layout.h"
#include "worker/blobs/store.h"

struct vault {
    struct blobs *blobs;
    struct store *store;
    struct hashed tenant;
    const atomic_bool *stop;
};

/* A whole blob in a file, which is the spool's unless that is NULL. */
struct blob_file {
    int fd;
    int64_t size;
    struct spool *spool;
};

/* -EFBIG for more than a blob may have. */
int vault_check_size(const struct vault *vault, int64_t size, struct error *error);

/* Stores or renews it, and gives its digest. -EINVAL if that is not `expected`, which may be empty. */
int vault_put(const struct vault *vault, struct payload payload, const struct hashed *expected,
              struct hashed *digest, struct error *error);

/* Appends as much of the range as there is, and returns the blob's size. If that is all of it, it is
 * verified. */
int64_t vault_read(const struct vault *vault, const struct hashed *digest, struct range range,
                   struct buffer *bytes, struct error *error);

/* It is verified. */
int vault_open(const struct vault *vault, const struct hashed *digest, struct blob_file *file,
               struct error *error);

/* Takes `spool`. */
struct blob_file blob_file_of_spool(struct spool *spool);

void blob_file_close(struct blob_file *file);
