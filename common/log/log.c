#include "common/log/log.h"

#include "common/base/clock.h"
#include "common/base/utf8.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_MESSAGE = 1024,
    THROTTLE_MS = 10000,
};

static const char *const level_names[] = {"debug", "info", "warning", "error"};

static const char *program_name = "sandq";
static enum log_level least_level = LOG_LEVEL_INFO;
static bool writes_json;

void log_configure(const char *program, enum log_level least, enum log_format format)
{
    program_name = program;
    least_level = least;
    writes_json = format == LOG_FORMAT_JSON || (format == LOG_FORMAT_AUTO && !isatty(STDERR_FILENO));
}

/* Returns the code point of a C0 or C1 control character, and -1 for any other. */
static int control_code(const unsigned char *character, size_t size)
{
    if (size == 1)
        return *character < 0x20 || *character == 0x7F ? *character : -1;
    return character[0] == 0xC2 && character[1] < 0xA0 ? character[1] : -1;
}

static void append_escaped(struct buffer *line, struct slice text, bool is_quoted)
{
    for (size_t at = 0, size; at < text.size; at += size) {
        bool is_valid;
        size = utf8_next(slice_skip(text, at), &is_valid);
        int control = is_valid ? control_code((const unsigned char *)text.data + at, size) : -1;
        if (!is_valid)
            buffer_append_text(line, UTF8_REPLACEMENT);
        else if (control >= 0)
            buffer_printf(line, "\\u%04x", control);
        else if (is_quoted && (text.data[at] == '"' || text.data[at] == '\\'))
            buffer_printf(line, "\\%c", text.data[at]);
        else
            buffer_append(line, text.data + at, size);
    }
}

static void append_field(struct buffer *line, const char *name, struct slice value)
{
    if (!value.data)
        return;
    buffer_printf(line, writes_json ? ",\"%s\":\"" : " %s=\"", name);
    append_escaped(line, value, true);
    buffer_append_text(line, "\"");
}

bool log_is_due(double *next_ms)
{
    if (clock_monotonic_ms() < *next_ms)
        return false;
    *next_ms = clock_monotonic_ms() + THROTTLE_MS;
    return true;
}

void log_about(enum log_level level, const struct log_subject *subject, const char *format, ...)
{
    if (level < least_level)
        return;

    char message[MAX_MESSAGE], now[TIMESTAMP_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    timestamp_format(clock_wall_ms(), now);

    AUTO_BUFFER struct buffer line = {0};
    if (writes_json) {
        buffer_printf(&line, "{\"time\":\"%s\",\"program\":\"%s\",\"level\":\"%s\"", now, program_name,
                      level_names[level]);
        append_field(&line, "message", slice_of(message));
    } else {
        buffer_printf(&line, "%s %s %s: ", now, program_name, level_names[level]);
        append_escaped(&line, slice_of(message), false);
    }
    append_field(&line, "job", subject->job);
    append_field(&line, "session", subject->session);
    append_field(&line, "tenant", subject->tenant);
    append_field(&line, "batch", subject->batch);
    buffer_append_text(&line, writes_json ? "}\n" : "\n");
    if (!line.failed)
        fwrite(line.data, 1, line.size, stderr);
}
