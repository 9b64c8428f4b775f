#include "client/cli/terminal/message.h"

#include <stdarg.h>
#include <stdio.h>
#include <wchar.h>

enum {
    MAX_MESSAGE_BYTES = 2048,
};

#define GREEN "\033[32m"
#define RED "\033[31m"
#define PLAIN "\033[m"

/* These characters count as printable, but they reorder the text around them. */
static bool changes_direction(wchar_t c)
{
    return (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

size_t terminal_append_safe(struct buffer *buffer, struct slice text)
{
    size_t columns = 0;
    for (size_t at = 0, size; at < text.size; at += size) {
        wchar_t c;
        size = mbrtowc(&c, text.data + at, text.size - at, &(mbstate_t){0});
        if (size == 0 || size > text.size - at) {
            c = (unsigned char)text.data[at];
            size = 1;
        } else if (wcwidth(c) >= 0 && !changes_direction(c)) {
            buffer_append(buffer, text.data + at, size);
            columns += (size_t)wcwidth(c);
            continue;
        }
        size_t before = buffer->size;
        buffer_printf(buffer, c <= 0xFF ? "\\x%02x" : "\\u{%x}", (unsigned)c);
        columns += buffer->size - before;
    }
    return columns;
}

void say(const char *format, ...)
{
    char message[MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    AUTO_BUFFER struct buffer safe = {0};
    terminal_append_safe(&safe, slice_of(message));
    fflush(stdout); /* keeps the order if stdout and stderr are one file */
    fprintf(stderr, "sandq: %s\n", buffer_slice(&safe).data);
}

int fail_with(int exit_code, const struct error *error)
{
    say("%s", error->message);
    return exit_code;
}

bool terminal_is_capable(int fd)
{
    return isatty(fd) && !slice_is(slice_of(getenv("TERM")), "dumb");
}

size_t terminal_append_status(struct buffer *buffer, const char *status, int fd)
{
    bool coloured = slice_of(getenv("NO_COLOR")).size == 0 && terminal_is_capable(fd);
    if (coloured)
        buffer_append_text(buffer, strcmp(status, "ok") == 0 ? GREEN : RED);
    size_t columns = terminal_append_safe(buffer, slice_of(status));
    if (coloured)
        buffer_append_text(buffer, PLAIN);
    return columns;
}
