/*
 * An inbox is a partition of NS.results-inboxes. If a job's correlation header starts with "inbox=N;", the
 * cluster copies the job's record in NS.results to inbox N, so that a client need not read everyone's
 * results. With "inbox=N+events;", the job's events are copied too.
 */
#pragma once

#include "common/base/slice.h"

#include <stdint.h>

enum {
    NO_INBOX = -1,
    MAX_INBOXES = 1024,
    INBOX_PREFIX_SIZE = sizeof "inbox=1023+events;",
    INBOX_SILENCE_MS = 15000, /* how long after a job a client trusts an inbox that has had no record */
};

struct inbox {
    int32_t partition; /* or NO_INBOX */
    bool takes_events;
};

/* The inbox that a correlation header names. */
struct inbox inbox_in(struct slice correlation);

/* What follows the header's inbox, which is all of a header that names none. */
struct slice inbox_skip_prefix(struct slice correlation);

/* The prefix is empty for NO_INBOX. */
void inbox_format_prefix(struct inbox inbox, char prefix[INBOX_PREFIX_SIZE]);
