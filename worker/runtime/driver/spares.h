/* Sandboxes that are made ahead of need, like those that stateless jobs have lately asked for. */
#pragma once

#include "common/loop/loop.h"

#include <stdbool.h>
#include <sys/queue.h>

enum {
    SPARES_RECENT = 8,
};

/* What a runtime's spares are. */
struct spare_kind {
    int64_t max_idle_ms;
    bool (*is_usable)(const void *sandbox); /* ready, or on its way there */
    void (*discard)(void *sandbox);
};

struct spares {
    struct event_base *base;
    const struct spare_kind *kind;
    size_t count, most;
    TAILQ_HEAD(, spare) list; /* the oldest first */
    struct {
        char *key;
        double at_ms;
    } recent[SPARES_RECENT];
    uint64_t requests;
};

void spares_open(struct spares *spares, struct event_base *base, const struct spare_kind *kind, size_t most);
void spares_close(struct spares *spares);

/* One that no job has used and that may not be ready yet, or NULL. Sandboxes of one `key` are alike. */
void *spares_take(struct spares *spares, const char *key);

/* A job has been given a sandbox of this design. Returns how many more to make and add. */
size_t spares_note_request(struct spares *spares, const char *key);
void spares_add(struct spares *spares, const char *key, void *sandbox);

/* Discards those that have failed. */
void spares_discard_failed(struct spares *spares);
