#include "common/base/utf8.h"

enum {
    MAX_CONTINUATIONS = 3,
};

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

size_t utf8_next(struct slice text, enum utf8_kind *kind)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    unsigned char lead = bytes[0];
    *kind = lead < 0x80 ? UTF8_VALID : UTF8_INVALID;
    if (lead < 0xC2 || lead > 0xF4)
        return 1;

    /* The second byte's range is what rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned char least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned char most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    for (size_t i = 1; i < size; i++, least = 0x80, most = 0xBF) {
        if (i == text.size)
            *kind = UTF8_UNFINISHED;
        if (i == text.size || bytes[i] < least || bytes[i] > most)
            return i;
    }
    *kind = UTF8_VALID;
    return size;
}

static struct slice skip(struct slice text, size_t size)
{
    return (struct slice){text.data + size, text.size - size};
}

size_t utf8_valid_size(struct slice text)
{
    size_t at = 0;
    while (at < text.size) {
        enum utf8_kind kind = UTF8_VALID;
        size_t size = (unsigned char)text.data[at] < 0x80 ? 1 : utf8_next(skip(text, at), &kind);
        if (kind != UTF8_VALID)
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
        enum utf8_kind kind;
        text = skip(text, valid + utf8_next(skip(text, valid), &kind));
        buffer_append_text(buffer, UTF8_REPLACEMENT);
    }
}

struct slice utf8_head(struct slice text, size_t max_size)
{
    if (text.size < max_size)
        return text;
    text.size = max_size;
    for (size_t back = 1; back <= MAX_CONTINUATIONS && back <= text.size; back++) {
        enum utf8_kind kind;
        utf8_next(skip(text, text.size - back), &kind);
        if (kind == UTF8_UNFINISHED)
            return (struct slice){text.data, text.size - back};
    }
    return text;
}

struct slice utf8_tail(struct slice text, size_t max_size)
{
    if (text.size < max_size || text.size == 0)
        return text;
    text = skip(text, text.size - max_size);
    for (int i = 0; i < MAX_CONTINUATIONS && text.size > 0 && is_continuation(text.data[0]); i++)
        text = skip(text, 1);
    return text;
}

struct slice utf8_skip_byte_order_mark(struct slice text)
{
    struct slice mark = slice_of(UTF8_BYTE_ORDER_MARK);
    if (text.size >= mark.size && memcmp(text.data, mark.data, mark.size) == 0)
        return skip(text, mark.size);
    return text;
}
