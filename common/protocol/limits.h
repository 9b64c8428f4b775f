/* A job's `limits`, and the operator's ceilings on them. */
#pragma once

#include "common/protocol/problem.h"

#include <stdint.h>

enum limit {
    LIMIT_TIMEOUT_MS,
    LIMIT_CPU_MS,
    LIMIT_MEMORY_MIB,
    LIMIT_CPUS, /* in thousandths of a CPU */
    LIMIT_PIDS,
    LIMIT_DISK_MIB,
    LIMIT_OUTPUT_BYTES,
    LIMIT_COMPILE_TIMEOUT_MS,
    LIMIT_COMPILE_MEMORY_MIB,
    LIMIT_COUNT,
    LIMIT_NONE = LIMIT_COUNT,
};

enum {
    LIMIT_UNSET = -1,
};

#define LIMIT_BIT(limit) (1u << (limit))

struct limits {
    int64_t of[LIMIT_COUNT]; /* LIMIT_UNSET where there is none */
};

/* The limit's name in a job. */
const char *limit_name(enum limit limit);

/* The names of the limits whose LIMIT_BIT is in `bits`. */
json_t *limit_names_to_json(unsigned bits);

/* Reads a validated `limits` object, which may be NULL. */
struct limits limits_from_json(const json_t *object);
json_t *limits_to_json(const struct limits *limits);

/* The protocol's defaults, each lowered to its ceiling where that is less. */
struct limits limits_default(const struct limits *ceilings);

/* `base`, with whatever `chosen` sets. */
struct limits limits_override(const struct limits *base, const struct limits *chosen);

/* False, with `limit_exceeded`, if `chosen` sets anything above its ceiling. */
bool limits_within(const struct limits *chosen, const struct limits *ceilings, struct problem *problem);
