/* Finds out which languages can run, in which image and at what version, by running their probes. */
#pragma once

#include "common/base/slice.h"
#include "worker/runtime/runtime.h"
#include "worker/services/languages/catalog/catalog.h"

struct finding {
    bool is_made;
    bool is_missing;   /* false also where nothing could be found out */
    const char *image; /* NULL for the runtime's default */
    char *version;     /* may be NULL */
};

struct survey;

/* It starts nothing. `catalog` outlives it. */
struct survey *survey_new(struct event_base *base, const struct settings *settings, struct runtime *runtime,
                          const struct catalog *catalog);
void survey_destroy(struct survey *survey);

/* What is known so far. It changes when an image arrives, or the runtime comes back. */
const struct finding *survey_finding(const struct survey *survey, const struct language *language);

/* Starts on the language, unless that has begun. Returns whether its finding is made. */
bool survey_ask(struct survey *survey, const struct language *language);

/* Whether it takes a finding to tell which image the language gets. */
bool survey_decides_image(const struct survey *survey, const struct language *language);

/* From what `PROGRAM --version` printed, digits and dots such as "1.19.8": a new string, or NULL. */
char *version_in(struct slice output);
