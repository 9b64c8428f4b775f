/*
 * jansson does the parsing. Beside it is a tokenizer that knows only where each token ends, which is enough
 * to measure depth, to find a member's text, and to rewrite the few tokens that jansson refuses.
 */
#include "common/json/text.h"

#include "common/base/base64.h"
#include "common/base/clock.h"
#include "common/base/utf8.h"

#include <ctype.h>

enum {
    PARSE_FLAGS = JSON_DECODE_ANY | JSON_ALLOW_NUL,
    DUMP_FLAGS = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15),
    ESCAPE_SIZE = 6, /* \uXXXX */
};

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static bool is_punctuation(char c)
{
    return c == '{' || c == '}' || c == '[' || c == ']' || c == ',' || c == ':';
}

/* Takes the next token off `text`; it is empty at the end. */
static struct slice take_token(struct slice *text)
{
    const char *at = text->data, *end = at + text->size;
    while (at < end && is_space(*at))
        at++;
    const char *start = at;
    if (at < end && *at == '"') {
        for (at++; at < end && *at != '"'; at++)
            at += *at == '\\' && at + 1 < end;
        at += at < end;
    } else if (at < end && is_punctuation(*at)) {
        at++;
    } else {
        while (at < end && !is_space(*at) && !is_punctuation(*at) && *at != '"')
            at++;
    }
    *text = (struct slice){at, (size_t)(end - at)};
    return (struct slice){start, (size_t)(at - start)};
}

static char kind_of(struct slice token)
{
    return (char)(token.size > 0 ? token.data[0] : '\0');
}

static int depth_change(struct slice token)
{
    char kind = kind_of(token);
    return (kind == '{' || kind == '[') - (kind == '}' || kind == ']');
}

static bool is_too_deep(struct slice text)
{
    long depth = 0;
    for (struct slice token; (token = take_token(&text)).size > 0;)
        if ((depth += depth_change(token)) > JSON_MAX_DEPTH)
            return true;
    return false;
}

/* The UTF-16 unit of the \uXXXX at `at`, or -1. */
static long escaped_unit(struct slice token, size_t at)
{
    if (at + ESCAPE_SIZE > token.size || token.data[at] != '\\' || token.data[at + 1] != 'u')
        return -1;
    char digits[5] = "";
    for (size_t i = 0; i < 4; i++) {
        digits[i] = token.data[at + 2 + i];
        if (!isxdigit((unsigned char)digits[i]))
            return -1;
    }
    return strtol(digits, NULL, 16);
}

static bool is_high_surrogate(long unit)
{
    return unit >= 0xD800 && unit <= 0xDBFF;
}

static bool is_low_surrogate(long unit)
{
    return unit >= 0xDC00 && unit <= 0xDFFF;
}

static void append_string(struct buffer *buffer, struct slice token, bool replace_nul)
{
    size_t copied = 0;
    for (size_t at = 0; at < token.size; at++) {
        if (token.data[at] != '\\')
            continue;
        long unit = escaped_unit(token, at);
        if (is_high_surrogate(unit) && is_low_surrogate(escaped_unit(token, at + ESCAPE_SIZE))) {
            at += ESCAPE_SIZE;
        } else if (is_high_surrogate(unit) || is_low_surrogate(unit) || (unit == 0 && replace_nul)) {
            buffer_append(buffer, token.data + copied, at - copied);
            buffer_append_text(buffer, "\\ufffd");
            copied = at + ESCAPE_SIZE;
        }
        at++;
    }
    buffer_append(buffer, token.data + copied, token.size - copied);
}

static bool is_out_of_range(struct slice token)
{
    char kind = kind_of(token);
    if (kind != '-' && !isdigit((unsigned char)kind))
        return false;
    json_error_t fault;
    AUTO_JSON json_t *number = json_loadb(token.data, token.size, PARSE_FLAGS, &fault);
    return !number && json_error_code(&fault) == json_error_numeric_overflow &&
           (size_t)fault.position == token.size;
}

/* Rewrites the tokens that jansson refuses. White space is kept, so that its line numbers still hold. */
static void append_acceptable(struct buffer *buffer, struct slice text)
{
    while (text.size > 0) {
        const char *before = text.data;
        struct slice token = take_token(&text), ahead = text;
        buffer_append(buffer, before, (size_t)(token.data - before));
        if (kind_of(token) == '"')
            append_string(buffer, token, kind_of(take_token(&ahead)) == ':');
        else if (is_out_of_range(token))
            buffer_append_text(buffer, kind_of(token) == '-' ? "-1e300" : "1e300");
        else
            buffer_append(buffer, token.data, token.size);
    }
}

json_t *json_text_parse(struct slice text, struct error *error)
{
    struct slice ahead = text;
    if (!text.data || take_token(&ahead).size == 0) {
        error_set(error, EINVAL, "it is empty");
        return NULL;
    }
    if (is_too_deep(text)) {
        error_set(error, EINVAL, "it is nested more than %d levels deep", JSON_MAX_DEPTH);
        return NULL;
    }
    json_error_t fault;
    json_t *value = json_loadb(text.data, text.size, PARSE_FLAGS, &fault);
    if (value)
        return value;

    if (!utf8_is_valid(text)) {
        error_set(error, EINVAL, "it is not UTF-8, from byte %zu", utf8_valid_size(text) + 1);
        return NULL;
    }
    AUTO_BUFFER struct buffer acceptable = {0};
    append_acceptable(&acceptable, text);
    if (acceptable.failed) {
        error_no_memory(error);
        return NULL;
    }
    value = json_loadb(acceptable.data, acceptable.size, PARSE_FLAGS, &fault);
    if (!value && fault.line > 1)
        error_set(error, EINVAL, "%s, at column %d of its line %d", fault.text, fault.column, fault.line);
    else if (!value)
        error_set(error, EINVAL, "%s, at column %d", fault.text, fault.column);
    return value;
}

struct slice json_text_string(struct slice text, json_t **decoded)
{
    if (kind_of(text) != '"' || text.size < 2)
        return (struct slice){0};
    if (!memchr(text.data, '\\', text.size))
        return (struct slice){text.data + 1, text.size - 2};
    struct error ignored;
    *decoded = json_text_parse(text, &ignored);
    return json_slice(*decoded);
}

static struct slice take_value(struct slice *text)
{
    struct slice first = take_token(text);
    for (long depth = depth_change(first); depth > 0 && text->size > 0;)
        depth += depth_change(take_token(text));
    return (struct slice){first.data, (size_t)(text->data - first.data)};
}

void json_text_members(struct slice text, const char *const *names, struct slice *found)
{
    for (size_t i = 0; names[i]; i++)
        found[i] = (struct slice){0};
    if (!text.data || kind_of(take_token(&text)) != '{')
        return;
    do {
        struct slice key = take_token(&text);
        if (kind_of(key) != '"' || kind_of(take_token(&text)) != ':')
            break;
        AUTO_JSON json_t *decoded = NULL;
        struct slice name = json_text_string(key, &decoded), value = take_value(&text);
        for (size_t i = 0; names[i]; i++)
            if (slice_is(name, names[i]))
                found[i] = value; /* the last one counts, as in jansson */
    } while (kind_of(take_token(&text)) == ',');
}

struct slice json_text_member(struct slice text, const char *name)
{
    struct slice found = {0};
    json_text_members(text, (const char *[]){name, NULL}, &found);
    return found;
}

struct slice json_text_take_item(struct slice *items)
{
    if (!items->data)
        return (struct slice){0};
    char before = kind_of(take_token(items));
    struct slice item = take_value(items);
    return (before == '[' || before == ',') && kind_of(item) != ']' ? item : (struct slice){0};
}

void json_text_append_compact(struct buffer *buffer, struct slice text)
{
    for (struct slice token; text.size > 0 && (token = take_token(&text)).size > 0;)
        append_string(buffer, token, false);
}

static int append_dumped(const char *data, size_t size, void *buffer)
{
    buffer_append(buffer, data, size);
    return 0;
}

void json_text_append(struct buffer *buffer, const json_t *value)
{
    if (!value || json_dump_callback(value, append_dumped, buffer, DUMP_FLAGS) < 0)
        buffer->failed = true;
}

size_t json_text_size(const json_t *value)
{
    return json_dumpb(value, NULL, 0, DUMP_FLAGS);
}

static json_t *json_from_buffer(const struct buffer *text)
{
    return text->failed ? NULL : json_stringn_nocheck(buffer_slice(text).data, text->size);
}

json_t *json_from_bytes(struct slice bytes)
{
    if (utf8_is_valid(bytes))
        return json_stringn_nocheck(bytes.data ? bytes.data : "", bytes.size);
    AUTO_BUFFER struct buffer text = {0};
    utf8_append_repaired(&text, bytes);
    return json_from_buffer(&text);
}

json_t *json_base64(struct slice bytes)
{
    AUTO_BUFFER struct buffer text = {0};
    base64_encode(&text, bytes);
    return json_from_buffer(&text);
}

json_t *timestamp_to_json(int64_t wall_ms)
{
    char text[TIMESTAMP_SIZE];
    timestamp_format(wall_ms, text);
    return json_string(text);
}

struct slice json_slice(const json_t *string)
{
    return (struct slice){json_string_value(string), json_string_length(string)};
}

json_t *json_member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

const char *json_member_string(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

int64_t json_int64(const json_t *number, int64_t otherwise)
{
    if (!json_is_real(number))
        return json_is_integer(number) ? json_integer_value(number) : otherwise;
    double value = json_real_value(number);
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

json_t *json_text_parse_member(struct slice text, const char *name)
{
    struct error ignored;
    struct slice member = json_text_member(text, name);
    return member.data ? json_text_parse(member, &ignored) : NULL;
}
