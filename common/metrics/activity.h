/*
 * Counts the results of a period of time, in a form that adds up across processes.
 *
 * As JSON it is an object of counts: "ok", "failed" and "error", and "qN" and "rN" for the jobs whose queue
 * or run time was in band N. Each band is a fifth wider than the last, so a percentile is within a tenth.
 */
#pragma once

#include "common/metrics/sample.h"

enum {
    ACTIVITY_BANDS = 112, /* from 0.1 ms to 17 hours */
    ACTIVITY_FAILURES = 10,
};

/* Zeroed is empty. */
struct activity {
    int64_t ok, failed, error; /* `failed` is any other status */
    int64_t queue[ACTIVITY_BANDS], run[ACTIVITY_BANDS];
};

/* Skips control operations. */
void activity_add(struct activity *activity, const struct sample *sample);

json_t *activity_to_json(const struct activity *activity);
void activity_add_json(struct activity *activity, const json_t *counts);

/* Gives {ok, failed, error} per second, and {queue, run}_{p50, p99}_ms, which are null without a job. */
json_t *activity_summary(const struct activity *activity, double seconds);

/* The latest results that went wrong. Zeroed is empty. */
struct failures {
    struct sample ring[ACTIVITY_FAILURES];
    size_t seen;
};

/* Skips `ok` and `cancelled`. */
void failures_add(struct failures *failures, const struct sample *sample);

/* Lists the oldest first. */
json_t *failures_to_json(const struct failures *failures);
