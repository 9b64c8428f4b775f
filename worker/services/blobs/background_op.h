/*
 * A background operation does blocking work on a thread of its own, and its owner can abandon it at any time.
 * Everything that touches the blob store or a URL is one, since hashing, disks and transfers all block.
 *
 * It is the first member of its kind's own struct, and borrows nothing from its owner.
 */
#pragma once

#include "common/loop/offload.h"
#include "common/protocol/problem.h"

#include <stdatomic.h>
#include <sys/queue.h>

struct background_op;

struct background_op_kind {
    size_t size;
    void (*work)(struct background_op *op);    /* on the thread */
    void (*worked)(struct background_op *op);  /* then on the loop; NULL just finishes */
    void (*release)(struct background_op *op); /* may be NULL */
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

/* Returns the kind's struct, zeroed apart from its first member. */
void *background_op_new(struct background_ops *set, const struct background_op_kind *kind);

/* `done` is called from the loop. */
void background_op_await(struct background_op *op, loop_fn *done, void *context);

/* Starts the work once SHARE_TRANSFERS has room. It may be run again after it has ended. */
void background_op_run(struct background_op *op);

void background_op_finish(struct background_op *op);

/* Tells the work to stop, and calls `done` soon. `done` must not read what the work may still write. */
void background_op_interrupt(struct background_op *op);

/* Never waits: work under way is told to stop, and is freed once it has. Accepts NULL. */
void background_op_destroy(struct background_op *op);
DEFINE_CLEANUP(struct background_op *, background_op_destroy)

/* Waits for the operations that were abandoned. */
void background_ops_release(struct background_ops *set);
