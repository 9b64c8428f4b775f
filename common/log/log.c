#include "common/log/log.h"

#include "common/base/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_MESSAGE = 1024,
    ESCAPE_SIZE = 4,
};

static const char *const level_names[] = {"debug", "info", "warning", "error"};

static const char *program_name = "sandq";
static enum log_level least_level = LOG_LEVEL_INFO;

void log_configure(const char *program, enum log_level least)
{
    program_name = program;
    least_level = least;
}

static void escape_controls(const char *text, char *escaped)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte < 0x20 || *byte == 0x7F)
            escaped += snprintf(escaped, ESCAPE_SIZE + 1, "\\x%02x", *byte);
        else
            *escaped++ = (char)*byte;
    }
    *escaped = '\0';
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level < least_level)
        return;

    char message[MAX_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char escaped[MAX_MESSAGE * ESCAPE_SIZE];
    escape_controls(message, escaped);
    char now[TIMESTAMP_SIZE];
    timestamp_format(clock_wall_ms(), now);
    fprintf(stderr, "%s %s %s: %s\n", now, program_name, level_names[level], escaped);
}
