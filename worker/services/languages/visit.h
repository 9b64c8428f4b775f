/* A visit is one sandbox of one image, which runs the probes of some languages and then ends by itself. */
#pragma once

#include "worker/runtime/runtime.h"
#include "worker/services/languages/language.h"

#include <sys/queue.h>

enum probe_outcome {
    PROBE_FOUND,
    PROBE_MISSING,
    PROBE_NO_IMAGE,
    PROBE_FAILED, /* it says nothing about the language */
};

struct probe_report {
    enum probe_outcome outcome;
    const char *text; /* found: the version, or NULL; no image or failed: the reason */
};

/* Those under way. Fill in all but the list. */
struct visits {
    struct event_base *base;
    struct runtime *runtime;
    void (*report)(void *context, const struct language *language, const struct probe_report *report);
    void *context;
    LIST_HEAD(, visit) list;
};

/* `image` outlives it. Add its languages before returning to the loop; each gets one report. */
struct visit *visit_new(struct visits *visits, const char *image);
void visit_add(struct visit *visit, const struct language *language);

/* Ends them all, with no reports. */
void visits_release(struct visits *visits);
