#include "worker/frontend/stdio/bindings.h"

#include "common/alloc/alloc.h"
#include "common/protocol/refusal.h"

enum {
    MAX_SCOPES = 250000,
};

struct binding {
    struct map_entry entry;
    TAILQ_ENTRY(binding) link;
    char *scope, *session;
    double used_at_ms;
};

static void unbind(struct bindings *bindings, struct binding *binding)
{
    TAILQ_REMOVE(&bindings->by_use, binding, link);
    map_remove(&bindings->by_scope, &binding->entry);
    free(binding->scope);
    free(binding->session);
    free(binding);
}

static void touch(struct bindings *bindings, struct binding *binding, double now_ms)
{
    binding->used_at_ms = now_ms;
    TAILQ_REMOVE(&bindings->by_use, binding, link);
    TAILQ_INSERT_TAIL(&bindings->by_use, binding, link);
}

void bindings_init(struct bindings *bindings)
{
    *bindings = (struct bindings){0};
    TAILQ_INIT(&bindings->by_use);
}

void bindings_release(struct bindings *bindings)
{
    for (struct binding *binding; (binding = map_any(&bindings->by_scope));)
        unbind(bindings, binding);
}

bool bindings_use(struct bindings *bindings, const char *scope, const char *session, double now_ms)
{
    struct binding *binding = map_find(&bindings->by_scope, scope);
    if (binding && strcmp(binding->session, session) != 0)
        return false;
    if (binding) {
        touch(bindings, binding, now_ms);
        return true;
    }
    binding = NEW(struct binding);
    *binding = (struct binding){
        .scope = alloc_string(scope), .session = alloc_string(session), .used_at_ms = now_ms};
    alloc_require(map_insert(&bindings->by_scope, &binding->entry, binding->scope, binding));
    TAILQ_INSERT_TAIL(&bindings->by_use, binding, link);
    if (bindings->by_scope.count > MAX_SCOPES)
        unbind(bindings, TAILQ_FIRST(&bindings->by_use));
    return true;
}

void bindings_review(struct bindings *bindings, const struct map *sessions, double now_ms)
{
    for (struct binding *binding = TAILQ_FIRST(&bindings->by_use), *next; binding; binding = next) {
        if (now_ms - binding->used_at_ms < (double)SESSION_END_KEPT_MS)
            break;
        next = TAILQ_NEXT(binding, link);
        if (map_find(sessions, binding->session))
            touch(bindings, binding, now_ms);
        else
            unbind(bindings, binding);
    }
}
