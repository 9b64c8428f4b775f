#include "common/protocol/usage.h"

#include <sys/param.h>

static int64_t sum(int64_t a, int64_t b)
{
    int64_t total;
    if (a < 0 || b < 0)
        return USAGE_UNKNOWN;
    return __builtin_add_overflow(a, b, &total) ? INT64_MAX : total;
}

static int64_t greater(int64_t a, int64_t b)
{
    return a < 0 || b < 0 ? USAGE_UNKNOWN : MAX(a, b);
}

void usage_add(struct usage *total, const struct usage *more)
{
    total->wall_us = sum(total->wall_us, more->wall_us);
    total->cpu_user_us = sum(total->cpu_user_us, more->cpu_user_us);
    total->cpu_system_us = sum(total->cpu_system_us, more->cpu_system_us);
    total->memory_peak_bytes = greater(total->memory_peak_bytes, more->memory_peak_bytes);
    total->read_bytes = sum(total->read_bytes, more->read_bytes);
    total->write_bytes = sum(total->write_bytes, more->write_bytes);
}

static json_t *milliseconds(int64_t us)
{
    return us < 0 ? json_null() : json_real((double)us / 1e3);
}

static json_t *count(int64_t value)
{
    return value < 0 ? json_null() : json_integer(value);
}

json_t *usage_to_json(const struct usage *usage)
{
    return json_pack("{so so so so so so}", "wall_ms", milliseconds(usage->wall_us), "cpu_user_ms",
                     milliseconds(usage->cpu_user_us), "cpu_system_ms", milliseconds(usage->cpu_system_us),
                     "memory_peak_bytes", count(usage->memory_peak_bytes), "read_bytes",
                     count(usage->read_bytes), "write_bytes", count(usage->write_bytes));
}
