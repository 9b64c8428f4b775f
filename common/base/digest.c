#include "common/base/digest.h"

#include <errno.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

void hex_format(const void *bytes, size_t size, char *text)
{
    static const char digits[] = "0123456789abcdef";
    for (const unsigned char *byte = bytes; size > 0; byte++, size--) {
        *text++ = digits[*byte >> 4];
        *text++ = digits[*byte & 0x0F];
    }
    *text = '\0';
}

void sha256_text(struct slice bytes, char text[SHA256_TEXT_SIZE])
{
    unsigned char digest[SHA256_SIZE] = {0};
    SHA256((const unsigned char *)bytes.data, bytes.size, digest);
    hex_format(digest, sizeof digest, text);
}

int token_generate(char text[TOKEN_TEXT_SIZE], struct error *error)
{
    unsigned char bytes[TOKEN_TEXT_SIZE / 2];
    if (RAND_bytes(bytes, sizeof bytes) != 1)
        return error_set(error, EIO, "the random number generator failed");
    hex_format(bytes, sizeof bytes, text);
    return 0;
}
