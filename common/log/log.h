/* The programs' log, on stderr. Safe from any thread. A job's code and data never go here. */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"
#include "common/config/settings.h"

/* What a line is about. Any of them may be absent. */
struct log_subject {
    struct slice tenant, session, job, batch;
};

/* Call once, before any thread starts. */
void log_configure(const char *program, enum log_level least, enum log_format format);

/* One line. Control characters are escaped, so users' text cannot forge a line or drive a terminal. */
void log_about(enum log_level level, const struct log_subject *subject, const char *format, ...)
    PRINTF_LIKE(3, 4);

#define log_write(level, ...) log_about(level, &(struct log_subject){0}, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)

/* Warns at most once in ten seconds. The caller keeps `*next_ms`, and zeroes it to allow the next warning. */
#define log_warning_throttled(next_ms, ...) (log_is_due(next_ms) ? log_warning(__VA_ARGS__) : (void)0)
bool log_is_due(double *next_ms);
