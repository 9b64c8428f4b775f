/*
 * Finds the jobs whose results will never come, because Kafka has deleted the job or the result.
 *
 * While jobs wait, the topic watch's thread now and then reads the dispatchers' commits, and after that the
 * ends of the result topics. Once the reader is at those ends, a job that is behind the commits and still has
 * no result is lost. But a reader that has an inbox leaves it first, because a result may only lack its copy.
 */
#pragma once

#include "client/lib/transport/result_reader.h"
#include "client/lib/transport/transport.h"

#include <stdatomic.h>

enum {
    FIRST_LOSS_CHECK_MS = 2000, /* the pause between checks doubles from this */
    MAX_LOSS_CHECK_MS = 10000,
    CLOCK_SKEW_MS = 60000, /* a result's timestamp is from another machine's clock */
};

enum loss_check_phase {
    LOSS_CHECK_IDLE,
    LOSS_CHECK_REQUESTING, /* the watch's thread owns the members that follow `phase` */
    LOSS_CHECK_READING,
};

/* Start with the first five members set. Release it after the watch is destroyed. */
struct loss_check {
    const struct settings *settings;
    const struct topic_names *topics;
    struct transport_listener *listener;
    struct topic_watch *watch;
    struct result_reader *reader;

    /* On the watch's clock. */
    int64_t stepped_ms, due_ms, pause_ms, progress_ms;
    int64_t unread; /* records between the reader and the ends, at the last look */
    bool has_rewound;
    bool is_of_inbox; /* the reader had its inbox when the check began */
    int64_t began_wall_ms;

    _Atomic enum loss_check_phase phase;
    struct waiting_jobs waiting;
    json_t *job_offsets;
    json_t *result_offsets; /* by topic: "starts", "ends", and "since" the oldest job was sent */
    bool has_offsets;
};

void loss_check_release(struct loss_check *check);

/* Call it whenever the poll set was ready. It reports lost jobs to the listener. */
int loss_check_step(struct loss_check *check, struct error *error);
