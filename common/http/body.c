#include "common/http/body.h"

#include "common/http/head.h"

#include <ctype.h>
#include <sys/param.h>

/* This bound is far above what can be sent, and far from overflowing. */
#define MAX_SIZE (UINT64_C(1) << 56)

static bool add_digit(uint64_t *number, unsigned char digit, unsigned base)
{
    if (!(base == 16 ? isxdigit(digit) : isdigit(digit)))
        return false;
    *number = *number * base + (unsigned)(isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10);
    return *number <= MAX_SIZE;
}

static struct http_body body_of_length(struct slice digits)
{
    uint64_t size = 0;
    bool is_number = digits.size > 0;
    for (size_t i = 0; is_number && i < digits.size; i++)
        is_number = add_digit(&size, (unsigned char)digits.data[i], 10);
    if (!is_number)
        return (struct http_body){.state = BODY_BAD};
    return (struct http_body){size > 0 ? BODY_SIZED : BODY_DONE, size};
}

struct http_body http_body_of(struct slice fields, enum http_body_state otherwise)
{
    struct http_body body = {.state = otherwise};
    size_t count = 0;
    for (struct http_field field; http_take_field(&fields, &field);) {
        if (http_text_is(field.name, "Content-Length"))
            body = body_of_length(field.value);
        else if (http_text_is(field.name, "Transfer-Encoding"))
            body = (struct http_body){.state =
                                          http_text_is(field.value, "chunked") ? BODY_CHUNK_START : BODY_BAD};
        else
            continue;
        count++;
    }
    return count > 1 ? (struct http_body){.state = BODY_BAD} : body;
}

static enum http_body_state expect(unsigned char byte, unsigned char wanted, enum http_body_state next)
{
    return byte == wanted ? next : BODY_BAD;
}

static enum http_body_state within_line(unsigned char byte, enum http_body_state same,
                                        enum http_body_state at_end)
{
    if (byte == '\r')
        return at_end;
    return iscntrl(byte) && byte != '\t' ? BODY_BAD : same;
}

/* Only CRLF ends a line here: readers disagree about a bare LF. */
static enum http_body_state after_byte(struct http_body *body, unsigned char byte)
{
    switch (body->state) {
    case BODY_CHUNK_START:
        return add_digit(&body->left, byte, 16) ? BODY_CHUNK_SIZE : BODY_BAD;
    case BODY_CHUNK_SIZE:
        if (byte == ';' || byte == ' ')
            return BODY_CHUNK_EXTENSION;
        return add_digit(&body->left, byte, 16) ? BODY_CHUNK_SIZE : expect(byte, '\r', BODY_CHUNK_SIZE_LF);
    case BODY_CHUNK_EXTENSION:
        return within_line(byte, BODY_CHUNK_EXTENSION, BODY_CHUNK_SIZE_LF);
    case BODY_CHUNK_SIZE_LF:
        return expect(byte, '\n', body->left > 0 ? BODY_CHUNK_DATA : BODY_TRAILER_START);
    case BODY_CHUNK_CR:
        return expect(byte, '\r', BODY_CHUNK_LF);
    case BODY_CHUNK_LF:
        return expect(byte, '\n', BODY_CHUNK_START);
    case BODY_TRAILER_START:
        return within_line(byte, BODY_TRAILER, BODY_LAST_LF);
    case BODY_TRAILER:
        return within_line(byte, BODY_TRAILER, BODY_TRAILER_LF);
    case BODY_TRAILER_LF:
        return expect(byte, '\n', BODY_TRAILER_START);
    case BODY_LAST_LF:
        return expect(byte, '\n', BODY_DONE);
    default:
        return BODY_BAD;
    }
}

static size_t skip_data(struct http_body *body, size_t available)
{
    size_t size = (size_t)MIN(body->left, available);
    body->left -= size;
    if (body->left == 0)
        body->state = body->state == BODY_SIZED ? BODY_DONE : BODY_CHUNK_CR;
    return size;
}

size_t http_body_scan(struct http_body *body, struct slice bytes)
{
    if (body->state == BODY_UNTIL_END)
        return bytes.size;
    size_t at = 0;
    while (at < bytes.size && body->state != BODY_DONE && body->state != BODY_BAD) {
        if (body->state == BODY_SIZED || body->state == BODY_CHUNK_DATA) {
            at += skip_data(body, bytes.size - at);
        } else {
            body->state = after_byte(body, (unsigned char)bytes.data[at]);
            at += body->state != BODY_BAD;
        }
    }
    return at;
}
