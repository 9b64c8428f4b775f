#include "common/base/clock.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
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

/* strptime() would accept short fields and blanks, which RFC 3339 does not. */
static bool take_number(const char **text, int digits, int least, int most, int *number)
{
    *number = 0;
    for (int i = 0; i < digits; i++, (*text)++) {
        if (!isdigit((unsigned char)**text))
            return false;
        *number = *number * 10 + (**text - '0');
    }
    return *number >= least && *number <= most;
}

static bool take_one_of(const char **text, const char *characters)
{
    if (**text == '\0' || !strchr(characters, **text))
        return false;
    (*text)++;
    return true;
}

static bool take_date(const char **text, int64_t *seconds)
{
    int year, month, day;
    if (!take_number(text, 4, 0, 9999, &year) || !take_one_of(text, "-") ||
        !take_number(text, 2, 1, 12, &month) || !take_one_of(text, "-") || !take_number(text, 2, 1, 31, &day))
        return false;
    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *seconds = timegm(&parts);
    return parts.tm_mday == day; /* timegm() turns 30 February into March */
}

static bool take_hours_and_minutes(const char **text, int64_t *seconds)
{
    int hours, minutes;
    if (!take_number(text, 2, 0, 23, &hours) || !take_one_of(text, ":") ||
        !take_number(text, 2, 0, 59, &minutes))
        return false;
    *seconds = hours * 3600 + minutes * 60;
    return true;
}

static bool take_fraction(const char **text, int *ms)
{
    *ms = 0;
    if (!take_one_of(text, "."))
        return true;
    const char *start = *text;
    for (int weight = 100; isdigit((unsigned char)**text); (*text)++, weight /= 10)
        *ms += (**text - '0') * weight;
    return *text > start;
}

static bool take_zone(const char **text, int64_t *seconds_east)
{
    *seconds_east = 0;
    if (take_one_of(text, "Zz"))
        return true;
    bool west = **text == '-';
    if (!take_one_of(text, "+-") || !take_hours_and_minutes(text, seconds_east))
        return false;
    if (west)
        *seconds_east = -*seconds_east;
    return true;
}

bool timestamp_parse(const char *text, int64_t *wall_ms)
{
    int64_t date, time_of_day, zone;
    int seconds, ms;
    if (!take_date(&text, &date) || !take_one_of(&text, "Tt ") ||
        !take_hours_and_minutes(&text, &time_of_day) || !take_one_of(&text, ":") ||
        !take_number(&text, 2, 0, 60, &seconds) || !take_fraction(&text, &ms) || !take_zone(&text, &zone) ||
        *text != '\0')
        return false;
    *wall_ms = (date + time_of_day + seconds - zone) * 1000 + ms;
    return true;
}
