/* UTF-8: checking it, repairing it, and cutting it between characters. */
#pragma once

#include "common/base/buffer.h"

#define UTF8_REPLACEMENT "\xEF\xBF\xBD"
#define UTF8_BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* The size of the first character of `text`, which is not empty, or of the bytes that one U+FFFD replaces. */
size_t utf8_next(struct slice text, bool *is_valid);

/* The size of the longest valid start. */
size_t utf8_valid_size(struct slice text);

static inline bool utf8_is_valid(struct slice text)
{
    return utf8_valid_size(text) == text.size;
}

/* Appends `text` with U+FFFD for whatever is not UTF-8. */
void utf8_append_repaired(struct buffer *buffer, struct slice text);

/* At most `max_size` bytes from the start, or from the end, with no half character where it was cut. */
struct slice utf8_head(struct slice text, size_t max_size);
struct slice utf8_tail(struct slice text, size_t max_size);

struct slice utf8_skip_byte_order_mark(struct slice text);
