#include "worker/executor/gpus.h"

#include "common/protocol/needs.h"
#include "common/protocol/sandbox_field.h"

static uint64_t bit(size_t index)
{
    return UINT64_C(1) << index;
}

uint64_t gpus_all(const struct gpus *gpus)
{
    return gpus->names->count >= MAX_GPUS ? UINT64_MAX : bit(gpus->names->count) - 1;
}

static uint64_t set_of(const struct gpus *gpus, const char *name)
{
    for (size_t i = 0; i < gpus->names->count; i++)
        if (strcmp(gpus->names->items[i], name) == 0)
            return bit(i);
    return strcmp(name, ALL_GPUS) == 0 ? gpus_all(gpus) : 0;
}

bool gpus_resolve(const struct gpus *gpus, const json_t *wanted, uint64_t *set, struct problem *problem)
{
    uint64_t all = 0;
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const char *name = json_string_value(json_array_get(wanted, i));
        uint64_t one = set_of(gpus, name);
        if (!one)
            return problem_set(problem, PROBLEM_NO_CAPACITY, "sandbox.gpus", "the worker has no GPU '%s'",
                               name);
        all |= one;
    }
    *set = all;
    return true;
}

void gpus_list(const struct gpus *gpus, uint64_t set, struct string_list *names)
{
    for (size_t i = 0; i < gpus->names->count; i++)
        if (set & bit(i))
            string_list_add(names, gpus->names->items[i]);
}

void gpus_add_needs(const struct gpus *gpus, uint64_t set, struct buffer *words)
{
    for (size_t i = 0; i < gpus->names->count; i++)
        if (set & bit(i))
            needs_add(words, NEED_GPU, gpus->names->items[i]);
    if (set)
        needs_add(words, NEED_GPU, ALL_GPUS);
}
