/* Finds the known name that a mistyped one most likely meant. */
#pragma once

#include <stddef.h>

/* Start with {.typed = ...}, pass every known name to nearest_consider(), and then read `best`. */
struct nearest {
    const char *typed;
    const char *best;
    size_t distance;
};

void nearest_consider(struct nearest *nearest, const char *name);

/* Levenshtein's distance, with a swap of neighbours as one edit. Case is ignored, and '-' reads as '_'. */
size_t nearest_count_edits(const char *a, const char *b);
