#include "common/redis/master_choice.h"

/*
 * An epoch below the chosen one comes from a Sentinel that has missed a failover, unless all Sentinels were
 * set up anew. So it counts only from a majority's side, and never takes a working master away.
 */
static bool is_credible(const struct master_choice *choice, const struct sentinel_view *view)
{
    return view->epoch >= choice->epoch ||
           (view->reaches_majority &&
            (choice->is_doubted || redis_endpoint_equal(&view->master, &choice->master)));
}

bool master_choice_update(struct master_choice *choice, const struct sentinel_view *views, size_t count)
{
    const struct sentinel_view *best = NULL;
    for (const struct sentinel_view *view = views; view < views + count; view++) {
        bool is_chosen = redis_endpoint_equal(&view->master, &choice->master);
        if (is_credible(choice, view) &&
            (!best || view->epoch > best->epoch || (view->epoch == best->epoch && is_chosen)))
            best = view;
    }
    if (!best)
        return false;
    choice->is_doubted &= redis_endpoint_equal(&best->master, &choice->master);
    choice->master = best->master;
    choice->epoch = best->epoch;

    for (const struct sentinel_view *view = views; view < views + count; view++)
        if (view->is_promoting && view->epoch == best->epoch)
            return true;
    return false;
}
