/* The {placeholders} in a language's commands and variables. "{{" is a plain brace. */
#pragma once

#include "common/base/slice.h"

enum placeholder {
    PLACEHOLDER_SOURCE,
    PLACEHOLDER_MAIN,
    PLACEHOLDER_BUILD,
    PLACEHOLDER_DRIVER,
    PLACEHOLDER_CACHE,
    PLACEHOLDER_HOME,
    PLACEHOLDER_CPUS,
    PLACEHOLDER_MEMORY_MIB,
    PLACEHOLDER_HEAP_MIB,
    PLACEHOLDER_YOUNG_MIB,
    PLACEHOLDER_HEAP_WITH_YOUNG_MIB,
    PLACEHOLDER_INITIAL_HEAP_MIB,
    PLACEHOLDER_STACK_KIB,
    PLACEHOLDER_IF_CASES,
    PLACEHOLDER_UNLESS_CASES,
    PLACEHOLDER_COUNT,
};

struct template_values {
    char *of[PLACEHOLDER_COUNT]; /* owned; NULL is empty */
};

void template_values_release(struct template_values *values);

/* The first that looks like a placeholder and is none, with its braces; else an absent slice. */
struct slice template_find_unknown(const char *text);

bool template_mentions(const char *text, enum placeholder placeholder);

/* A new string. What a value holds is never expanded in its turn. */
char *template_expand(const char *text, const struct template_values *values);
