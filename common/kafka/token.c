#include "common/kafka/token.h"

#include "common/base/base64.h"
#include "common/base/text_file.h"
#include "common/json/text.h"

#include <stdio.h>

#define WHITE_SPACE " \t\r\n"

static const int64_t last_second = INT64_C(253402300799); /* of the year 9999 */

static bool is_visible_ascii(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] <= ' ' || text.data[i] > '~')
            return false;
    return true;
}

int token_read(struct buffer *token, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (text_file_read_regular(&text, path, MAX_TOKEN_BYTES, error) < 0)
        return error_wrap(error, "kafka-token-file");
    struct slice word = buffer_slice(&text);
    word = slice_skip(word, strspn(word.data, WHITE_SPACE));
    while (word.size > 0 && strchr(WHITE_SPACE, word.data[word.size - 1]))
        word.size--;
    if (word.size == 0)
        return error_set(error, EINVAL, "kafka-token-file: %s is empty", path);
    if (!is_visible_ascii(word))
        return error_set(error, EINVAL, "kafka-token-file: %s must hold only the token, one word of ASCII",
                         path);
    buffer_append(token, word.data, word.size);
    return token->failed ? error_no_memory(error) : 0;
}

/* A JWT has three parts between dots, and the second is JSON in base64url. Returns NULL for other tokens. */
static json_t *parse_payload(struct slice token)
{
    const char *first = memchr(token.data, '.', token.size), *last = memrchr(token.data, '.', token.size);
    AUTO_BUFFER struct buffer digits = {0}, payload = {0};
    if (first == last)
        return NULL;
    for (const char *at = first + 1; at < last; at++)
        buffer_append(&digits, *at == '-' ? "+" : *at == '_' ? "/" : at, 1);
    struct error ignored;
    return base64_decode(&payload, buffer_slice(&digits)) ? json_text_parse(buffer_slice(&payload), &ignored)
                                                          : NULL;
}

struct token_claims token_claims_of(struct slice token)
{
    AUTO_JSON json_t *payload = parse_payload(token);
    int64_t expiry = json_int64(json_member(payload, "exp"), 0);
    struct token_claims claims = {.expires_ms = expiry > 0 && expiry <= last_second ? expiry * 1000 : 0};
    const char *subject = json_member_string(payload, "sub");
    bool is_printable = subject && *subject && is_visible_ascii(slice_of(subject));
    snprintf(claims.principal, sizeof claims.principal, "%s", is_printable ? subject : "unknown");
    return claims;
}
