#include "common/protocol/limits.h"

#include "common/json/text.h"

#include <math.h>

static const struct {
    const char *name;
    int64_t by_default;
    int64_t scale; /* stored units in one unit of the job's */
} table[LIMIT_COUNT] = {
    [LIMIT_TIMEOUT_MS] = {"timeout_ms", 30000, 1},
    [LIMIT_CPU_MS] = {"cpu_ms", LIMIT_UNSET, 1},
    [LIMIT_MEMORY_MIB] = {"memory_mib", 512, 1},
    [LIMIT_CPUS] = {"cpus", 1000, 1000},
    [LIMIT_PIDS] = {"pids", 128, 1},
    [LIMIT_DISK_MIB] = {"disk_mib", 256, 1},
    [LIMIT_OUTPUT_BYTES] = {"output_bytes", 262144, 1},
    [LIMIT_COMPILE_TIMEOUT_MS] = {"compile_timeout_ms", 60000, 1},
    [LIMIT_COMPILE_MEMORY_MIB] = {"compile_memory_mib", 1024, 1},
};

/* This is far above any ceiling, and low enough to be turned into nanoseconds. */
static const double largest_limit = 1e12;

const char *limit_name(enum limit limit)
{
    return table[limit].name;
}

struct limits limits_from_json(const json_t *object)
{
    struct limits limits;
    for (int i = 0; i < LIMIT_COUNT; i++) {
        const json_t *value = json_member(object, table[i].name);
        limits.of[i] = value ? llround(fmin(json_number_value(value) * (double)table[i].scale, largest_limit))
                             : LIMIT_UNSET;
    }
    return limits;
}

static json_t *limit_to_json(enum limit limit, int64_t value)
{
    int64_t scale = table[limit].scale;
    if (value == LIMIT_UNSET)
        return json_null();
    return value % scale == 0 ? json_integer(value / scale) : json_real((double)value / (double)scale);
}

json_t *limits_to_json(const struct limits *limits)
{
    json_t *object = json_object();
    for (int i = 0; i < LIMIT_COUNT; i++)
        json_object_set_new(object, table[i].name, limit_to_json(i, limits->of[i]));
    return object;
}

static bool is_above(int64_t value, int64_t ceiling)
{
    return ceiling != LIMIT_UNSET && value > ceiling;
}

struct limits limits_default(const struct limits *ceilings)
{
    struct limits limits;
    for (int i = 0; i < LIMIT_COUNT; i++)
        limits.of[i] = is_above(table[i].by_default, ceilings->of[i]) ? ceilings->of[i] : table[i].by_default;
    return limits;
}

struct limits limits_override(const struct limits *base, const struct limits *chosen)
{
    struct limits limits = *base;
    for (int i = 0; i < LIMIT_COUNT; i++)
        if (chosen->of[i] != LIMIT_UNSET)
            limits.of[i] = chosen->of[i];
    return limits;
}

bool limits_within(const struct limits *chosen, const struct limits *ceilings, struct problem *problem)
{
    for (int i = 0; i < LIMIT_COUNT; i++) {
        if (!is_above(chosen->of[i], ceilings->of[i]))
            continue;
        char field[64];
        snprintf(field, sizeof field, "limits.%s", table[i].name);
        problem_add_detail(problem, "limit", limit_to_json(i, ceilings->of[i]));
        problem_add_detail(problem, "actual", limit_to_json(i, chosen->of[i]));
        return problem_set(problem, PROBLEM_LIMIT_EXCEEDED, field,
                           "%s is above the operator's ceiling of %.15g", field,
                           (double)ceilings->of[i] / (double)table[i].scale);
    }
    return true;
}

json_t *limit_names_to_json(unsigned bits)
{
    json_t *names = json_array();
    for (int i = 0; i < LIMIT_COUNT; i++)
        if (bits & LIMIT_BIT(i))
            json_array_append_new(names, json_string(limit_name(i)));
    return names;
}
