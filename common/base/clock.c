#include "common/base/clock.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <time.h>

double clock_monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int64_t clock_wall_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct timeval clock_interval(int64_t ms)
{
    if (ms < 0)
        ms = 0;
    return (struct timeval){.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
}

void timestamp_format(int64_t wall_ms, char text[TIMESTAMP_SIZE])
{
    time_t seconds = wall_ms / 1000;
    struct tm parts;
    gmtime_r(&seconds, &parts);
    size_t used = strftime(text, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(text + used, TIMESTAMP_SIZE - used, ".%03dZ", (int)(wall_ms % 1000));
}

#define TWO_DIGITS "[[:digit:]][[:digit:]]"

/*
 * Returns what follows the field, or NULL. strptime() alone would accept short numbers and blanks. The
 * formats have only numbers, which no locale changes.
 */
static const char *parse_field(const char *text, const char *pattern, const char *format, struct tm *parts)
{
    const char *rest = fnmatch(pattern, text, 0) == 0 ? strptime(text, format, parts) : NULL;
    return rest && !isdigit((unsigned char)*rest) ? rest : NULL;
}

bool timestamp_parse(const char *text, int64_t *wall_ms)
{
    struct tm date = {0}, time = {0}, zone = {0};
    text = parse_field(text, TWO_DIGITS TWO_DIGITS "-" TWO_DIGITS "-" TWO_DIGITS "[Tt ]*", "%F", &date);
    text = text ? parse_field(text + 1, TWO_DIGITS ":" TWO_DIGITS ":" TWO_DIGITS "*", "%T", &time) : NULL;
    int day = date.tm_mday, ms = 0;
    int64_t seconds = timegm(&date); /* this turns 30 February into a day of March */
    if (!text || date.tm_mday != day || time.tm_sec > 60)
        return false;

    if (text[0] == '.' && isdigit((unsigned char)text[1]))
        for (int weight = 100; isdigit((unsigned char)*++text); weight /= 10)
            ms += (*text - '0') * weight;

    int east = (*text == '+') - (*text == '-');
    if (east ? !parse_field(text + 1, TWO_DIGITS ":" TWO_DIGITS, "%R", &zone) : fnmatch("[Zz]", text, 0) != 0)
        return false;
    seconds += (time.tm_hour - east * zone.tm_hour) * 3600 + (time.tm_min - east * zone.tm_min) * 60;
    *wall_ms = (seconds + time.tm_sec) * 1000 + ms;
    return true;
}
