/* Counts a batch's results by status, for the progress bar and the summary. Both go to stderr. */
#pragma once

#include "client/cli/batch/percentiles.h"
#include "common/json/text.h"

enum {
    SHARE_UNKNOWN = 0,
    RATE_SAMPLES = 10, /* a second apart */
};

struct batch_progress {
    uint64_t jobs;
    uint64_t results;
    json_t *by_status;
    double started_ms;
    struct percentiles *latency; /* from a job's record to its result; NULL without a summary */
    double cpu_ms;
    struct rate_sample {
        double at_ms;
        uint64_t results;
    } samples[RATE_SAMPLES]; /* the oldest first */
    bool has_bar;
    bool shares_terminal; /* whether the results go to a terminal too */
    double drawn_ms;      /* 0 while the bar is not on the screen */
};

void progress_init(struct batch_progress *progress, bool wants_bar, bool wants_summary);
void progress_release(struct batch_progress *progress);

/* Call this before the result is printed, since it erases the bar if that is in the way. */
void progress_count(struct batch_progress *progress, const char *status, struct slice result);

/* Redraws the bar if that is due. `share` is the fraction of all jobs in `jobs`, or SHARE_UNKNOWN. */
void progress_draw(struct batch_progress *progress, double share);
void progress_erase(struct batch_progress *progress);

void progress_summarize(struct batch_progress *progress);
