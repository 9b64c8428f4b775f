/* The sessions that have jobs, are live, or have ended lately. Start with leases_init(). */
#pragma once

#include "common/base/map.h"
#include "common/protocol/refusal.h"

#include <sys/queue.h>

struct lease {
    struct map_entry entry;
    TAILQ_ENTRY(lease) ended_link;
    char *key;
    size_t jobs;
    int64_t epoch; /* 0 while it has no sandbox */
    enum refusal end;
    double ended_at_ms;

    /* The schedule's own. */
    struct entry *current;
    size_t asides; /* running beside it */
    uint64_t blocked_in_pass;
};

struct leases {
    struct map by_key;
    TAILQ_HEAD(, lease) ended; /* oldest first */
    int64_t last_epoch;
    int64_t live;
};

void leases_init(struct leases *leases);

/* None may have a job. */
void leases_release(struct leases *leases);

/* Counts the job, until lease_drop_job(). */
struct lease *lease_for_job(struct leases *leases, const struct job *job);
void lease_drop_job(struct leases *leases, struct lease *lease);

void lease_begin(struct leases *leases, struct lease *lease);

/* With REFUSAL_NONE the session never began, and an earlier end stands. */
void lease_end(struct leases *leases, struct lease *lease, enum refusal end);

/* What its later jobs are told. */
void lease_set_end(struct leases *leases, struct lease *lease, enum refusal end);

void leases_forget_old_ends(struct leases *leases, double now_ms);
