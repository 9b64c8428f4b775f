/* Spares are sandboxes that are made in advance, like those that stateless jobs have lately asked for. */
#pragma once

#include "common/loop/loop.h"

#include <stdbool.h>
#include <sys/queue.h>

enum {
    SPARES_RECENT = 8,
};

struct spare_kind {
    int64_t max_idle_ms;
    bool (*is_usable)(const void *sandbox); /* ready, or still starting */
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

/* Returns an unused sandbox, which may still be starting, or NULL. Sandboxes with one `key` are alike. */
void *spares_take(struct spares *spares, const char *key);

/* Records that a job got a sandbox with this key. Returns how many spares to make and add. */
size_t spares_note_request(struct spares *spares, const char *key);
void spares_add(struct spares *spares, const char *key, void *sandbox);

void spares_discard_failed(struct spares *spares);
