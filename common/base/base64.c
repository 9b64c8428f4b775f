#include "common/base/base64.h"

#include <limits.h>
#include <openssl/evp.h>

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static bool is_digit(char c)
{
    return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '+' || c == '/';
}

void base64_encode(struct buffer *buffer, struct slice bytes)
{
    if (bytes.size > INT_MAX / 2)
        buffer->failed = true;
    unsigned char *end = (unsigned char *)buffer_reserve(buffer, base64_size(bytes.size));
    if (!end)
        return;
    int size = EVP_EncodeBlock(end, (const unsigned char *)bytes.data, (int)bytes.size);
    buffer_resize(buffer, buffer->size + (size_t)size);
}

bool base64_is_valid(struct slice text)
{
    size_t digits = 0, padding = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '=')
            padding++;
        else if (is_digit(text.data[i]) && padding == 0)
            digits++;
        else if (!is_space(text.data[i]))
            return false;
    }
    return digits % 4 != 1 && (padding == 0 || padding == (4 - digits % 4) % 4);
}

bool base64_decode(struct buffer *buffer, struct slice text)
{
    if (text.size > INT_MAX / 2 || !base64_is_valid(text))
        return false;

    /* EVP_DecodeBlock() wants whole groups with nothing between them. */
    AUTO_BUFFER struct buffer scratch = {0};
    unsigned char *digits = (unsigned char *)buffer_reserve(&scratch, text.size + 4);
    unsigned char *end = (unsigned char *)buffer_reserve(buffer, text.size + 4);
    if (!digits || !end)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        if (is_digit(text.data[i]))
            digits[count++] = (unsigned char)text.data[i];
    size_t size = count * 3 / 4;
    while (count % 4 != 0)
        digits[count++] = 'A';

    if (count > 0 && EVP_DecodeBlock(end, digits, (int)count) < 0)
        return false;
    buffer_resize(buffer, buffer->size + size);
    return true;
}
