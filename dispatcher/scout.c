#include "dispatcher/scout.h"

#include "common/alloc/alloc.h"
#include "common/protocol/cancel.h"

#include <sys/param.h>

enum {
    MAX_PASSED_VETOES = 16384, /* kept while a long job holds the commit back */
};

struct kept_veto {
    struct map_entry entry;
    TAILQ_ENTRY(kept_veto) link;
    char *pattern;
    int64_t limit;
};

struct search {
    const struct scout *scout;
    int64_t offset;
};

void scout_init(struct scout *scout)
{
    *scout = (struct scout){0};
    TAILQ_INIT(&scout->by_age);
}

void scout_forget_passed(struct scout *scout, int64_t committed, int64_t position)
{
    for (struct kept_veto *veto = TAILQ_FIRST(&scout->by_age), *next; veto; veto = next) {
        if (veto->limit > (scout->vetoes.count > MAX_PASSED_VETOES ? MAX(position, committed) : committed))
            break;
        next = TAILQ_NEXT(veto, link);
        TAILQ_REMOVE(&scout->by_age, veto, link);
        map_remove(&scout->vetoes, &veto->entry);
        free(veto->pattern);
        free(veto);
    }
}

void scout_release(struct scout *scout)
{
    scout_forget_passed(scout, INT64_MAX, INT64_MAX);
    scout_init(scout);
}

void scout_learn(struct scout *scout, const struct veto *news, size_t count)
{
    for (const struct veto *veto = news; count > 0; veto++, count--) {
        struct kept_veto *kept = map_find(&scout->vetoes, veto->pattern);
        if (kept) {
            TAILQ_REMOVE(&scout->by_age, kept, link);
        } else {
            kept = NEW(struct kept_veto);
            kept->pattern = alloc_string(veto->pattern);
            alloc_require(map_insert(&scout->vetoes, &kept->entry, kept->pattern, kept));
        }
        TAILQ_INSERT_TAIL(&scout->by_age, kept, link);
        kept->limit = veto->limit;
        scout->known = veto->number;
        scout->reach = MAX(scout->reach, veto->limit);
    }
}

void scout_note_loss(struct scout *scout)
{
    scout->must_restore = scout->vetoes.count > 0;
    scout->known = 0;
    scout->is_ahead = false;
}

void scout_list_lost(const struct scout *scout, struct argument_list *list)
{
    const struct kept_veto *veto;
    if (scout->must_restore)
        TAILQ_FOREACH (veto, &scout->by_age, link)
            limit_list_add(list, veto->pattern, veto->limit);
}

/* Jobs that are to run come first: it turns back before the workers run out of them. */
static enum scout_move go_on(struct scout *scout, const struct window *window,
                             const struct settings *settings)
{
    const struct veto_state *vetoes = &window->vetoes;
    struct stretch *stretch = &scout->stretch;
    bool runs_low = window->jobs <= settings->window_jobs / 2 && window->bytes <= settings->window_bytes / 2;
    bool is_in_step = vetoes->wanted > vetoes->done && vetoes->scouted_to >= stretch->to;
    stretch->from = stretch->to;
    scout->is_ahead = is_in_step && !runs_low && !stretch->is_last;
    return scout->is_ahead ? SCOUT_STAY : SCOUT_RETURN;
}

enum scout_move scout_steer(struct scout *scout, const struct window *window, const struct settings *settings,
                            double now_ms)
{
    if (scout->is_ahead)
        return go_on(scout, window, settings);

    const struct veto_state *vetoes = &window->vetoes;
    bool is_full = window->jobs >= settings->window_jobs || window->bytes >= settings->window_bytes;
    if (!is_full || vetoes->wanted <= vetoes->done || scout->known < vetoes->latest) {
        scout->stalled_at_ms = 0;
        return SCOUT_STAY;
    }
    if (scout->stalled_at_ms == 0)
        scout->stalled_at_ms = now_ms;
    if (now_ms - scout->stalled_at_ms < SCOUT_PATIENCE_MS)
        return SCOUT_WAIT;

    scout->stalled_at_ms = 0;
    scout->is_ahead = true;
    scout->end = scout->reach;
    scout->stretch = (struct stretch){
        .pass = vetoes->pass > vetoes->done ? vetoes->pass : vetoes->latest,
        .from = vetoes->scouted_to,
        .to = vetoes->scouted_to,
        .is_last = vetoes->scouted_to >= scout->end,
    };
    return SCOUT_SET_OUT;
}

static bool holds(const void *context, const char *pattern)
{
    const struct search *search = context;
    const struct kept_veto *veto = map_find(&search->scout->vetoes, pattern);
    return veto && search->offset < veto->limit;
}

bool scout_is_looking_for(const struct scout *scout, const char *tag, int64_t offset)
{
    return cancel_any_pattern(tag, offset, holds, &(struct search){scout, offset});
}

void scout_note_read(struct scout *scout, int64_t next)
{
    scout->stretch.to = MAX(scout->stretch.to, next);
    scout->stretch.is_last = scout->stretch.to >= scout->end;
}
