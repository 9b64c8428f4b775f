#include "common/http/head.h"

#include <ctype.h>
#include <strings.h>

bool http_starts_with(struct slice text, const char *start)
{
    size_t size = strlen(start);
    return text.data && text.size >= size && strncasecmp(text.data, start, size) == 0;
}

bool http_text_is(struct slice text, const char *word)
{
    return text.size == strlen(word) && http_starts_with(text, word);
}

bool http_text_is_one_of(struct slice text, const char *const *words)
{
    while (*words && !http_text_is(text, *words))
        words++;
    return *words;
}

struct slice http_take_until(struct slice *text, const char *stops)
{
    struct slice taken = {text->data, 0};
    while (taken.size < text->size && (!text->data[taken.size] || !strchr(stops, text->data[taken.size])))
        taken.size++;
    *text = slice_skip(*text, taken.size);
    return taken;
}

static struct slice take_through(struct slice *text, const char *stop)
{
    struct slice word = http_take_until(text, stop);
    *text = slice_skip(*text, text->size > 0);
    return word;
}

static struct slice trim(struct slice text)
{
    while (text.size > 0 && isblank((unsigned char)text.data[0]))
        text = slice_skip(text, 1);
    while (text.size > 0 && isblank((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

struct slice http_take_item(struct slice *list, const char *separator)
{
    return trim(take_through(list, separator));
}

/* The line includes its line break. It is empty where no whole line is left. */
static struct slice take_line(struct slice *text)
{
    const char *end = text->size ? memchr(text->data, '\n', text->size) : NULL;
    struct slice line = {text->data, end ? (size_t)(end - text->data) + 1 : 0};
    *text = slice_skip(*text, line.size);
    return line;
}

static struct slice without_end(struct slice line)
{
    if (line.size > 0)
        line.size -= line.size > 1 && line.data[line.size - 2] == '\r' ? 2 : 1;
    return line;
}

bool http_has_control_character(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl((unsigned char)text.data[i]) && text.data[i] != '\t')
            return true;
    return false;
}

enum parse_result http_head_find(struct slice bytes, struct http_head *head)
{
    struct slice rest = {bytes.data, bytes.size < HTTP_MAX_HEAD_BYTES ? bytes.size : HTTP_MAX_HEAD_BYTES};
    head->first_line = take_line(&rest);
    head->fields = (struct slice){rest.data, 0};
    for (struct slice line; (line = take_line(&rest)).size > 0; head->fields.size += line.size) {
        if (without_end(line).size == 0) {
            head->size = (size_t)(rest.data - bytes.data);
            return PARSE_DONE;
        }
    }
    return bytes.size < HTTP_MAX_HEAD_BYTES ? PARSE_INCOMPLETE : PARSE_BAD;
}

const char *http_head_read_request_line(const struct http_head *head, struct http_request_line *line)
{
    struct slice rest = without_end(head->first_line);
    if (http_has_control_character(rest))
        return "the request line has a control character";
    line->method = take_through(&rest, " ");
    line->target = take_through(&rest, " ");
    line->version = rest;
    if (line->method.size == 0 || !(slice_is(rest, "HTTP/1.1") || slice_is(rest, "HTTP/1.0")))
        return "the request line is not METHOD TARGET HTTP/1.x";
    return NULL;
}

int http_head_read_status(const struct http_head *head, struct slice *phrase)
{
    *phrase = without_end(head->first_line);
    bool is_http = http_starts_with(take_through(phrase, " "), "HTTP/");
    struct slice code = take_through(phrase, " ");
    int status = 0;
    if (!is_http || code.size != 3)
        return -1;
    for (size_t i = 0; i < code.size; i++) {
        if (!isdigit((unsigned char)code.data[i]))
            return -1;
        status = status * 10 + code.data[i] - '0';
    }
    return status;
}

bool http_fields_are_plain(struct slice fields)
{
    for (struct slice line; (line = without_end(take_line(&fields))).size > 0;)
        if (http_has_control_character(line) || http_take_until(&line, ": \t").size == 0 ||
            !http_starts_with(line, ":"))
            return false;
    return true;
}

bool http_take_field(struct slice *fields, struct http_field *field)
{
    field->line = take_line(fields);
    struct slice rest = without_end(field->line);
    field->name = take_through(&rest, ":");
    field->value = trim(rest);
    return field->line.size > 0;
}

struct slice http_find_field(struct slice fields, const char *name)
{
    for (struct http_field field; http_take_field(&fields, &field);)
        if (http_text_is(field.name, name))
            return field.value;
    return (struct slice){0};
}

void http_append_error(struct buffer *output, int status, const char *reason, const char *fields,
                       bool has_body)
{
    buffer_printf(output,
                  "HTTP/1.1 %d sandq: %s\r\n%sContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n",
                  status, reason, fields, strlen("sandq: \n") + strlen(reason));
    if (has_body)
        buffer_printf(output, "sandq: %s\n", reason);
}
