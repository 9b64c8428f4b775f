/* Counts a submission's results by status, for a bar on the terminal and for the summary. Both go to stderr.
 */
#pragma once

#include "common/protocol/json_text.h"

#include <stdint.h>

struct progress {
    uint64_t jobs;
    uint64_t results;
    json_t *by_status;
    double started_ms;
    bool has_bar;
    bool shares_terminal; /* with the results */
    double drawn_ms;      /* 0 while the bar is not on the screen */
};

void progress_init(struct progress *progress, bool wants_bar);
void progress_release(struct progress *progress);

/* Call it before the result is printed: it takes the bar out of the way. */
void progress_count(struct progress *progress, const char *status);

/* Call it as often as is handy. */
void progress_draw(struct progress *progress, bool more_jobs_may_come);
void progress_erase(struct progress *progress);

void progress_summarize(struct progress *progress);
