/*
 * Finds the jobs whose results will never come, because Kafka has deleted the job or the result.
 *
 * While jobs wait, the monitor's thread now and then reads how far the dispatchers have got, and after that
 * where the result topics end. Once the reader is at those ends, a job that the dispatchers had passed and
 * that still has no result is lost.
 */
#pragma once

#include "client/lib/result_reader.h"
#include "client/lib/transport.h"
#include "common/protocol/topics.h"

#include <stdatomic.h>

enum {
    FIRST_LOSS_CHECK_MS = 2000, /* the pause between checks doubles from this */
    MAX_LOSS_CHECK_MS = 10000,
    CLOCK_SKEW_MS = 60000, /* a result's timestamp is from another machine's clock */
};

enum loss_check_phase {
    LOSS_CHECK_IDLE,
    LOSS_CHECK_ASKING, /* the monitor's thread has the members that follow `phase` */
    LOSS_CHECK_READING,
};

/* Start with the first five members set. Release it after the monitor is destroyed. */
struct loss_check {
    const struct settings *settings;
    const struct topic_names *topics;
    struct listener *listener;
    struct monitor *monitor;
    struct result_reader *reader;

    /* On the monitor's clock. */
    int64_t stepped_ms, due_ms, pause_ms, progress_ms;
    int64_t unread; /* records between the reader and the ends, at the last look */
    bool has_rewound;

    _Atomic enum loss_check_phase phase;
    struct waiting_jobs waiting;
    json_t *job_offsets;
    json_t *result_offsets; /* by topic: "starts", "ends", and "since" the oldest job was sent */
    bool has_offsets;
};

void loss_check_release(struct loss_check *check);

/* Call it whenever the doorbell has rung. It reports what it finds to the listener. */
int loss_check_step(struct loss_check *check, struct error *error);
