/*
 * Work that blocks, on a thread of its own, which its owner can walk away from at any time. Hashing, disks
 * and transfers that feed a disk all block, so whatever touches a store or a URL is an background_op.
 *
 * An background_op is the first member of its kind's own struct, and borrows nothing from its owner.
 */
#pragma once

#include "common/loop/offload.h"
#include "common/protocol/problem.h"

#include <stdatomic.h>
#include <sys/queue.h>

struct background_op;

struct background_op_kind {
    size_t size;
    void (*work)(struct background_op *background_op); /* on the thread */
    void (*worked)(
        struct background_op *background_op); /* then on the loop; NULL for background_op_finish() */
    void (*release)(struct background_op *background_op); /* may be NULL */
};

struct background_ops {
    struct event_base *base;
    LIST_HEAD(, background_op) all;
    TAILQ_HEAD(, background_op) waiting; /* for a place in SHARE_TRANSFERS, oldest first */
};

struct background_op {
    atomic_bool stop;
    struct problem problem;

    const struct background_op_kind *kind;
    struct background_ops *set;
    LIST_ENTRY(background_op) link;
    TAILQ_ENTRY(background_op) waiting_link;
    struct trigger *wait_overdue; /* NULL unless it is waiting */
    struct offload *offload;
    struct trigger *finish;
    bool is_abandoned;
    loop_fn *done;
    void *context;
};

void background_ops_init(struct background_ops *set, struct event_base *base);

/* Zeroed but for the background_op itself. */
void *background_op_new(struct background_ops *set, const struct background_op_kind *kind);

/* `done` is called from the loop. */
void background_op_await(struct background_op *background_op, loop_fn *done, void *context);

/* Starts its work once there is room. The work may be done any number of times, one after the other. */
void background_op_run(struct background_op *background_op);

void background_op_finish(struct background_op *background_op);

/* Tells the work to stop, and calls `done` soon, which must not look at what the work may still write. */
void background_op_interrupt(struct background_op *background_op);

/* Never waits: work under way is told to stop, and is freed once it has. Accepts NULL. */
void background_op_destroy(struct background_op *background_op);
DEFINE_CLEANUP(struct background_op *, background_op_destroy)

/* Waits for the work that was walked away from. */
void background_ops_release(struct background_ops *set);
