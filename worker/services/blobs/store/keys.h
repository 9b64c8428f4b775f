/*
 * Where things are in a store. What a user chose, a tenant or an upload's name, appears only as its SHA-256.
 *
 *     v1/TENANT/blobs/AB/ABCD...       a blob, by its digest
 *     v1/TENANT/uploads/NAME/OFFSET    a chunk
 *     v1/TENANT/receipts/NAME          what a finished upload came to
 */
#pragma once

#include "common/base/digest.h"

#include <stdint.h>

#define LAYOUT_ROOT "v1/"
#define BLOB_PREFIX "sha256:"

enum {
    KEY_SIZE = 192,
    BLOB_NAME_SIZE = sizeof BLOB_PREFIX - 1 + SHA256_TEXT_SIZE,
};

/* The SHA-256 of some text, in lower-case hexadecimal. */
struct sha256_hex {
    char hex[SHA256_TEXT_SIZE];
};

struct key {
    char text[KEY_SIZE];
};

struct sha256_hex sha256_hex_of(struct slice text);

static inline bool sha256_hex_equal(const struct sha256_hex *a, struct sha256_hex b)
{
    return strcmp(a->hex, b.hex) == 0;
}

/* These take what a job's shape has checked. An absent `hex` gives an empty digest. */
struct sha256_hex sha256_hex_parse(struct slice hex);
struct sha256_hex blob_name_digest(struct slice name);

void blob_name_format(const struct sha256_hex *digest, char name[BLOB_NAME_SIZE]);

struct key key_of_blob(const struct sha256_hex *tenant, const struct sha256_hex *digest);
struct key key_of_chunks(const struct sha256_hex *tenant, const struct sha256_hex *upload);
struct key key_of_chunk(const struct sha256_hex *tenant, const struct sha256_hex *upload, int64_t offset);
struct key key_of_receipt(const struct sha256_hex *tenant, const struct sha256_hex *upload);

/* -1 for a key that is no chunk's. */
int64_t key_chunk_offset(const char *key);

/* Whether it lies in a tenant's folder. Nothing else is ever deleted, since a store may be put anywhere. */
bool key_is_ours(const char *key);
