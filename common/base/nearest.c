#include "common/base/nearest.h"

#include "common/base/name.h"

#include <string.h>
#include <sys/param.h>

enum {
    MAX_COMPARED = 64,
    EDIT_COST = 4, /* in quarters, so that "one contains the other" can rank between whole edits */
    MIN_CONTAINED = 3,
};

static int fold(char c)
{
    return c == '-' ? '_' : ascii_lower(c);
}

size_t nearest_count_edits(const char *a, const char *b)
{
    size_t a_size = strnlen(a, MAX_COMPARED), b_size = strnlen(b, MAX_COMPARED);
    unsigned char edits[MAX_COMPARED + 1][MAX_COMPARED + 1];
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = (unsigned char)(i + j);
                continue;
            }
            int best = edits[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
            best = MIN(best, MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) && fold(a[i - 2]) == fold(b[j - 1]))
                best = MIN(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (unsigned char)best;
        }
    }
    return edits[a_size][b_size];
}

void nearest_consider(struct nearest *nearest, const char *name)
{
    const char *typed = nearest->typed;
    size_t distance = EDIT_COST * nearest_count_edits(typed, name);

    /* Edits alone would put "memory" as far from "memory_mib" as from many unrelated words. */
    if (MIN(strlen(typed), strlen(name)) >= MIN_CONTAINED) {
        if (strcasestr(name, typed) == name)
            distance = MIN(distance, EDIT_COST + 1);
        else if (strcasestr(name, typed) || strcasestr(typed, name))
            distance = MIN(distance, EDIT_COST + 2);
    }
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = name;
        nearest->distance = distance;
    }
}
