/*
 * Parses the head of an HTTP/1.x message strictly, to keep out request smuggling. Slices borrow from the
 * input.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/http/status.h"

#define SLICE_ARGS(slice) (int)(slice).size, (slice).data /* for %.*s */

enum {
    HTTP_MAX_HEAD_BYTES = 32768,
};

enum parse_result {
    PARSE_INCOMPLETE,
    PARSE_DONE,
    PARSE_BAD,
};

struct http_head {
    size_t size;
    struct slice first_line; /* with its end */
    struct slice fields;     /* whole lines, without the empty one */
};

/* PARSE_BAD if the head is longer than HTTP_MAX_HEAD_BYTES. */
enum parse_result http_head_find(struct slice bytes, struct http_head *head);

struct http_request_line {
    struct slice method, target, version;
};

/* Returns what is wrong with the line, or NULL. That message never quotes the client. */
const char *http_head_read_request_line(const struct http_head *head, struct http_request_line *line);

/* Returns the status and gives its phrase, or returns -1 if the first line is not a status line. */
int http_head_read_status(const struct http_head *head, struct slice *phrase);

/* False for a folded line or a bare CR, which could hide a field that the next hop would then find. */
bool http_fields_are_plain(struct slice fields);

struct http_field {
    struct slice line; /* with its end */
    struct slice name, value;
};

/* Takes the next field off `fields`. False once none is left. */
bool http_take_field(struct slice *fields, struct http_field *field);

/* The value of the first field of that name, or absent. */
struct slice http_find_field(struct slice fields, const char *name);

/*
 * Appends a whole error response that closes the connection. `fields` are whole lines. The reason is also in
 * the status line, since that is all that most clients show of a failed CONNECT.
 */
void http_append_error(struct buffer *output, int status, const char *reason, const char *fields,
                       bool has_body);

/* Takes one item of a list and its separator. The item is trimmed. */
struct slice http_take_item(struct slice *list, const char *separator);

/* Takes what comes before the first of `stops`, which stays. */
struct slice http_take_until(struct slice *text, const char *stops);

/* These three ignore case. `words` ends with NULL. */
bool http_text_is_one_of(struct slice text, const char *const *words);
bool http_text_is(struct slice text, const char *word);
bool http_starts_with(struct slice text, const char *start);

bool http_has_control_character(struct slice text);
