/* Finds out which languages can run, in which image and at what version, by running their probes. */
#pragma once

#include "common/base/slice.h"
#include "worker/runtime/runtime.h"
#include "worker/services/languages/catalog/catalog.h"

struct probe_result {
    bool is_known;
    bool is_missing;   /* false also where nothing could be found out */
    const char *image; /* NULL for the runtime's default */
    char *version;     /* may be NULL */
};

struct probes;

/* Starts no probe. `catalog` must outlive the result. */
struct probes *probes_new(struct event_base *base, const struct settings *settings, struct runtime *runtime,
                          const struct catalog *catalog);
void probes_destroy(struct probes *probes);

/* What is known so far. It changes when an image arrives, or the runtime comes back. */
const struct probe_result *probes_result(const struct probes *probes, const struct language *language);

/* Starts probing the language, unless that has begun. Returns whether its result is known. */
bool probes_start(struct probes *probes, const struct language *language);

/* Whether the language's image depends on the result of its probes. */
bool probes_decide_image(const struct probes *probes, const struct language *language);

/* Finds a version such as "1.19.8" in what `PROGRAM --version` printed. Returns a new string, or NULL. */
char *version_in(struct slice output);
