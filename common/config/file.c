#include "common/config/file.h"

#include "common/base/buffer.h"

#include <ctype.h>

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t size = strlen(text);
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    text[size] = '\0';
    return text;
}

/* Text that was copied from a web page may have a no-break space, which looks like a blank but is not one. */
static bool has_outer_no_break_space(const char *text)
{
    static const char space[] = "\xC2\xA0";
    size_t size = strlen(text), width = strlen(space);
    return size >= width && (strncmp(text, space, width) == 0 || strcmp(text + size - width, space) == 0);
}

/* A '#' starts a comment only after a blank and outside quotes, since a password may hold one. */
static int unquote(char **value, struct error *error)
{
    char *text = *value;
    if (*text != '"' && *text != '\'') {
        for (char *at = text; *at; at++)
            if (*at == '#' && (at == text || isblank((unsigned char)at[-1]))) {
                *at = '\0';
                break;
            }
        *value = trim(text);
        if (has_outer_no_break_space(*value))
            return error_set(error, EINVAL, "the value starts or ends with a no-break space (U+00A0)");
        return 0;
    }
    char *end = strchr(text + 1, *text);
    if (!end)
        return error_set(error, EINVAL, "the quote is not closed");
    const char *after = trim(end + 1);
    if (*after != '\0' && *after != '#')
        return error_set(error, EINVAL, "there is text after the closing quote");
    *end = '\0';
    *value = text + 1;
    return 0;
}

static int parse_line(char *line, config_line_fn *on_line, void *context, struct error *error)
{
    line = trim(line);
    if (*line == '\0' || *line == '#')
        return 0;
    char *equals = strchr(line, '=');
    if (!equals)
        return error_set(error, EINVAL, "expected `name = value`");
    *equals = '\0';
    char *value = trim(equals + 1);
    if (unquote(&value, error) < 0)
        return -error->number;
    return on_line(context, trim(line), value, error);
}

int config_file_parse(struct slice text, config_line_fn *on_line, void *context, struct error *error)
{
    if (slice_has_nul(text))
        return error_set(error, EINVAL, "it is not text: it holds a NUL character");
    AUTO_BUFFER struct buffer copy = {0};
    buffer_append(&copy, text.data, text.size);
    if (copy.failed)
        return error_no_memory(error);

    char *line = copy.data;
    for (unsigned number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        if (parse_line(line, on_line, context, error) < 0)
            return error_wrap(error, "line %u", number);
        line = next;
    }
    return 0;
}
