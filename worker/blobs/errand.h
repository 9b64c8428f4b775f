/*
 * Work that blocks, on a thread of its own, which its owner can walk away from at any time. Hashing, disks
 * and transfers that feed a disk all block, so whatever touches a store or a URL is an errand.
 *
 * An errand is the first member of its kind's own struct, and borrows nothing from its owner.
 */
#pragma once

#include "common/loop/offload.h"
#include "common/protocol/problem.h"

#include <stdatomic.h>
#include <sys/queue.h>

struct errand;

struct errand_kind {
    size_t size;
    void (*work)(struct errand *errand);    /* on the thread */
    void (*worked)(struct errand *errand);  /* then on the loop; NULL for errand_finish() */
    void (*release)(struct errand *errand); /* may be NULL */
};

struct errands {
    struct event_base *base;
    LIST_HEAD(, errand) all;
    TAILQ_HEAD(, errand) waiting; /* for a place in SHARE_TRANSFERS, oldest first */
};

struct errand {
    atomic_bool stop;
    struct problem problem;

    const struct errand_kind *kind;
    struct errands *set;
    LIST_ENTRY(errand) link;
    TAILQ_ENTRY(errand) waiting_link;
    struct trigger *wait_overdue; /* NULL unless it is waiting */
    struct offload *offload;
    struct trigger *finish;
    bool is_abandoned;
    loop_fn *done;
    void *context;
};

void errands_init(struct errands *set, struct event_base *base);

/* Zeroed but for the errand itself. */
void *errand_new(struct errands *set, const struct errand_kind *kind);

/* `done` is called from the loop. */
void errand_await(struct errand *errand, loop_fn *done, void *context);

/* Starts its work once there is room. The work may be done any number of times, one after the other. */
void errand_run(struct errand *errand);

void errand_finish(struct errand *errand);

/* Tells the work to stop, and calls `done` soon, which must not look at what the work may still write. */
void errand_interrupt(struct errand *errand);

/* Never waits: work under way is told to stop, and is freed once it has. Accepts NULL. */
void errand_destroy(struct errand *errand);
DEFINE_CLEANUP(struct errand *, errand_destroy)

/* Waits for the work that was walked away from. */
void errands_release(struct errands *set);
