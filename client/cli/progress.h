/* Counts a submission's results by status, for a bar on the terminal and for the summary. Both go to stderr.
 */
#pragma once

#include "client/cli/figures.h"
#include "common/json/text.h"

#include <stdint.h>

enum {
    SHARE_UNKNOWN = 0,
    RATE_SAMPLES = 10, /* a second apart */
};

struct progress {
    uint64_t jobs;
    uint64_t results;
    json_t *by_status;
    double started_ms;
    struct figures *figures; /* NULL without a summary */
    struct sample {
        double at_ms;
        uint64_t results;
    } samples[RATE_SAMPLES]; /* the oldest first */
    bool has_bar;
    bool shares_terminal; /* with the results */
    double drawn_ms;      /* 0 while the bar is not on the screen */
};

void progress_init(struct progress *progress, bool wants_bar, bool wants_summary);
void progress_release(struct progress *progress);

/* Call it before the result is printed: it takes the bar out of the way. */
void progress_count(struct progress *progress, const char *status, struct slice result);

/* Call it as often as is handy. `share` is how much of the whole `jobs` is, or SHARE_UNKNOWN. */
void progress_draw(struct progress *progress, double share);
void progress_erase(struct progress *progress);

void progress_summarize(struct progress *progress);
