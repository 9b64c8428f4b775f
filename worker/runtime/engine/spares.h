/* Containers that are made ahead of need, like those that stateless jobs have lately asked for. */
#pragma once

#include "worker/runtime/engine/box.h"

enum {
    SPARES_MEMORY = 8,
};

struct spares {
    struct yard *yard;
    size_t count, most;
    TAILQ_HEAD(, spare) list; /* the oldest first */
    json_t *recent[SPARES_MEMORY];
    uint64_t requests;
};

void spares_open(struct spares *spares, struct yard *yard, size_t most);
void spares_close(struct spares *spares);

/* A box that no job has used and that may not be ready yet, or NULL. The caller sets its `settled`. */
struct box *spares_take(struct spares *spares, const json_t *blueprint);

/* A job has been given a box with this blueprint. If that is a habit, makes more. */
void spares_restock(struct spares *spares, json_t *blueprint, struct resources resources);
