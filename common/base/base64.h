/* Standard base64, on libcrypto. */
#pragma once

#include "common/base/buffer.h"

static inline size_t base64_size(size_t bytes)
{
    return (bytes + 2) / 3 * 4;
}

void base64_encode(struct buffer *buffer, struct slice bytes);

/* White space may stand anywhere, and the padding may be left out. */
bool base64_is_valid(struct slice text);

/* Appends the bytes; false if `text` is not valid or memory ran out. */
bool base64_decode(struct buffer *buffer, struct slice text);
