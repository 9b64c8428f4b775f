#include "common/base/utf8.h"

#include <unicode/utf8.h> /* only its macros, so a program that uses this file does not load ICU */

size_t utf8_next(struct slice text, bool *is_valid)
{
    size_t size = 0;
    UChar32 character;
    U8_NEXT(text.data, size, text.size, character);
    *is_valid = character >= 0;
    return size;
}

size_t utf8_valid_size(struct slice text)
{
    size_t at = 0;
    while (at < text.size) {
        bool is_valid = true;
        size_t size = U8_IS_SINGLE(text.data[at]) ? 1 : utf8_next(slice_skip(text, at), &is_valid);
        if (!is_valid)
            break;
        at += size;
    }
    return at;
}

void utf8_append_repaired(struct buffer *buffer, struct slice text)
{
    for (;;) {
        size_t valid = utf8_valid_size(text);
        buffer_append(buffer, text.data, valid);
        if (valid == text.size)
            return;
        text = slice_skip(text, valid + utf8_next(slice_skip(text, valid), &(bool){0}));
        buffer_append_text(buffer, UTF8_REPLACEMENT);
    }
}

struct slice utf8_head(struct slice text, size_t max_size)
{
    if (text.size < max_size)
        return text;
    text.size = max_size;
    U8_TRUNCATE_IF_INCOMPLETE(text.data, 0, text.size);
    return text;
}

struct slice utf8_tail(struct slice text, size_t max_size)
{
    if (text.size < max_size || text.size == 0)
        return text;
    text = slice_skip(text, text.size - max_size);
    for (int i = 1; i < U8_MAX_LENGTH && text.size > 0 && U8_IS_TRAIL(text.data[0]); i++)
        text = slice_skip(text, 1);
    return text;
}

struct slice utf8_skip_byte_order_mark(struct slice text)
{
    struct slice mark = slice_of(UTF8_BYTE_ORDER_MARK);
    if (text.size >= mark.size && memcmp(text.data, mark.data, mark.size) == 0)
        return slice_skip(text, mark.size);
    return text;
}
