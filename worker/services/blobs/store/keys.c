#include "worker/services/blobs/store/keys.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    HEX_DIGITS = SHA256_TEXT_SIZE - 1,
    OFFSET_DIGITS = 16,
};

struct sha256_hex sha256_hex_of(struct slice text)
{
    struct sha256_hex hashed;
    sha256_text(text, hashed.hex);
    return hashed;
}

struct sha256_hex sha256_hex_parse(struct slice hex)
{
    struct sha256_hex digest = {0};
    for (size_t i = 0; i < hex.size && i < HEX_DIGITS && isxdigit((unsigned char)hex.data[i]); i++)
        digest.hex[i] = (char)tolower((unsigned char)hex.data[i]);
    return digest;
}

struct sha256_hex blob_name_digest(struct slice name)
{
    return sha256_hex_parse(slice_skip(name, strlen(BLOB_PREFIX)));
}

void blob_name_format(const struct sha256_hex *digest, char name[BLOB_NAME_SIZE])
{
    snprintf(name, BLOB_NAME_SIZE, BLOB_PREFIX "%s", digest->hex);
}

struct store_key key_of_blob(const struct sha256_hex *tenant, const struct sha256_hex *digest)
{
    struct store_key key;
    snprintf(key.text, KEY_SIZE, KEY_ROOT "%s/blobs/%.2s/%s", tenant->hex, digest->hex, digest->hex);
    return key;
}

struct store_key key_of_chunks(const struct sha256_hex *tenant, const struct sha256_hex *upload)
{
    struct store_key key;
    snprintf(key.text, KEY_SIZE, KEY_ROOT "%s/uploads/%s/", tenant->hex, upload->hex);
    return key;
}

struct store_key key_of_chunk(const struct sha256_hex *tenant, const struct sha256_hex *upload,
                              int64_t offset)
{
    struct store_key key = key_of_chunks(tenant, upload);
    size_t size = strlen(key.text);
    snprintf(key.text + size, KEY_SIZE - size, "%0*" PRId64, OFFSET_DIGITS, offset);
    return key;
}

struct store_key key_of_marker(const struct sha256_hex *tenant, const struct sha256_hex *upload)
{
    struct store_key key;
    snprintf(key.text, KEY_SIZE, KEY_ROOT "%s/receipts/%s", tenant->hex, upload->hex);
    return key;
}

int64_t key_chunk_offset(const char *key)
{
    const char *slash = strrchr(key, '/');
    if (!slash || strspn(slash + 1, "0123456789") != OFFSET_DIGITS || slash[1 + OFFSET_DIGITS] != '\0')
        return -1;
    return strtoll(slash + 1, NULL, 10);
}

bool key_is_ours(const char *key)
{
    size_t start = strlen(KEY_ROOT);
    return text_starts_with(key, KEY_ROOT) && strspn(key + start, "0123456789abcdef") == HEX_DIGITS &&
           key[start + HEX_DIGITS] == '/' && !strstr(key, "..") &&
           key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789/.")] == '\0';
}
