#include "worker/blobs/layout.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    HEX_DIGITS = SHA256_TEXT_SIZE - 1,
    OFFSET_DIGITS = 16,
};

struct hashed hashed_of(struct slice text)
{
    struct hashed hashed;
    sha256_text(text, hashed.hex);
    return hashed;
}

struct hashed hashed_from_hex(struct slice hex)
{
    struct hashed digest = {0};
    for (size_t i = 0; i < hex.size && i < HEX_DIGITS && isxdigit((unsigned char)hex.data[i]); i++)
        digest.hex[i] = (char)tolower((unsigned char)hex.data[i]);
    return digest;
}

struct hashed blob_name_digest(struct slice name)
{
    size_t start = strlen(BLOB_PREFIX);
    return hashed_from_hex((struct slice){name.data + start, name.size - start});
}

void blob_name_format(const struct hashed *digest, char name[BLOB_NAME_SIZE])
{
    snprintf(name, BLOB_NAME_SIZE, BLOB_PREFIX "%s", digest->hex);
}

struct key key_of_blob(const struct hashed *tenant, const struct hashed *digest)
{
    struct key key;
    snprintf(key.text, KEY_SIZE, LAYOUT_ROOT "%s/blobs/%.2s/%s", tenant->hex, digest->hex, digest->hex);
    return key;
}

struct key key_of_chunks(const struct hashed *tenant, const struct hashed *upload)
{
    struct key key;
    snprintf(key.text, KEY_SIZE, LAYOUT_ROOT "%s/uploads/%s/", tenant->hex, upload->hex);
    return key;
}

struct key key_of_chunk(const struct hashed *tenant, const struct hashed *upload, int64_t offset)
{
    struct key key = key_of_chunks(tenant, upload);
    size_t size = strlen(key.text);
    snprintf(key.text + size, KEY_SIZE - size, "%0*" PRId64, OFFSET_DIGITS, offset);
    return key;
}

struct key key_of_receipt(const struct hashed *tenant, const struct hashed *upload)
{
    struct key key;
    snprintf(key.text, KEY_SIZE, LAYOUT_ROOT "%s/receipts/%s", tenant->hex, upload->hex);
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
    size_t start = strlen(LAYOUT_ROOT);
    return strncmp(key, LAYOUT_ROOT, start) == 0 && strspn(key + start, "0123456789abcdef") == HEX_DIGITS &&
           key[start + HEX_DIGITS] == '/' && !strstr(key, "..") &&
           key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789/.")] == '\0';
}
