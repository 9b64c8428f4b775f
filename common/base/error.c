#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct error *error, const char *cause)
{
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, ": %s", cause);
}

int error_set(struct error *error, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->number = number > 0 ? number : EIO;
    return -error->number;
}

int error_errno(struct error *error, const char *format, ...)
{
    error->number = errno > 0 ? errno : EIO;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);

    char text[128];
    append_cause(error, strerror_r(error->number, text, sizeof text));
    return -error->number;
}

int error_wrap(struct error *error, const char *format, ...)
{
    const struct error cause = *error;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);

    append_cause(error, cause.message);
    return -error->number;
}

int error_no_memory(struct error *error)
{
    return error_set(error, ENOMEM, "out of memory");
}
