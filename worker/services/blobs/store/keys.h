/*
 * The blob store's keys. A name that a user chose, a tenant's or an upload's, appears only as its SHA-256.
 *
 *     v1/TENANT/blobs/AB/ABCD...       a blob, by its digest
 *     v1/TENANT/uploads/NAME/OFFSET    a chunk
 *     v1/TENANT/receipts/NAME          the marker of a finished upload
 */
#pragma once

#include "common/base/digest.h"

#include <stdint.h>

#define KEY_ROOT "v1/"
#define BLOB_PREFIX "sha256:"

enum {
    KEY_SIZE = 192,
    BLOB_NAME_SIZE = sizeof BLOB_PREFIX - 1 + SHA256_TEXT_SIZE,
};

/* The SHA-256 of some text, in lower-case hexadecimal. */
struct sha256_hex {
    char hex[SHA256_TEXT_SIZE];
};

struct store_key {
    char text[KEY_SIZE];
};

struct sha256_hex sha256_hex_of(struct slice text);

static inline bool sha256_hex_equal(const struct sha256_hex *a, struct sha256_hex b)
{
    return strcmp(a->hex, b.hex) == 0;
}

/* These two take text that a job's validation has checked. An absent `hex` gives an empty digest. */
struct sha256_hex sha256_hex_parse(struct slice hex);
struct sha256_hex blob_name_digest(struct slice name);

void blob_name_format(const struct sha256_hex *digest, char name[BLOB_NAME_SIZE]);

struct store_key key_of_blob(const struct sha256_hex *tenant, const struct sha256_hex *digest);
struct store_key key_of_chunks(const struct sha256_hex *tenant, const struct sha256_hex *upload);
struct store_key key_of_chunk(const struct sha256_hex *tenant, const struct sha256_hex *upload,
                              int64_t offset);
struct store_key key_of_marker(const struct sha256_hex *tenant, const struct sha256_hex *upload);

/* Returns -1 for a key that is not a chunk's. */
int64_t key_chunk_offset(const char *key);

/* Whether the key is in a tenant's folder. Nothing else is deleted, since the store may hold other data. */
bool key_is_ours(const char *key);
