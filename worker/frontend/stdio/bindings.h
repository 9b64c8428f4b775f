/* Which session each scope is bound to, as lua/lib/scopes.lua keeps it for a cluster. Start with
 * bindings_init(). */
#pragma once

#include "common/base/map.h"

#include <sys/queue.h>

struct bindings {
    struct map by_scope;
    TAILQ_HEAD(, binding) by_use; /* oldest first */
};

void bindings_init(struct bindings *bindings);
void bindings_release(struct bindings *bindings);

/* Returns false if the scope is another session's. */
bool bindings_use(struct bindings *bindings, const char *scope, const char *session, double now_ms);

/* Forgets those that were unused for a day, unless their session is a key of `sessions`. */
void bindings_review(struct bindings *bindings, const struct map *sessions, double now_ms);
