/* Time, in milliseconds, and its RFC 3339 form. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>

enum {
    TIMESTAMP_SIZE = 32,
};

/* For durations, since this clock never jumps. */
double clock_monotonic_ms(void);

/* Since 1970. */
int64_t clock_wall_ms(void);

struct timeval clock_interval(int64_t ms);

/* Writes the form 2026-01-02T03:04:05.678Z. */
void timestamp_format(int64_t wall_ms, char text[TIMESTAMP_SIZE]);

bool timestamp_parse(const char *text, int64_t *wall_ms);
