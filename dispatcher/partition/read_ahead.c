#include "dispatcher/partition/read_ahead.h"

#include "common/alloc/alloc.h"
#include "common/base/list.h"
#include "common/protocol/cancel.h"

#include <sys/param.h>

enum {
    MAX_PASSED_FILTERS = 16384, /* kept while a long job holds the commit back */
};

struct kept_filter {
    struct map_entry entry;
    TAILQ_ENTRY(kept_filter) link;
    char *pattern;
    int64_t limit;
};

struct filter_search {
    const struct read_ahead *ahead;
    int64_t offset;
};

void read_ahead_init(struct read_ahead *ahead)
{
    *ahead = (struct read_ahead){0};
    TAILQ_INIT(&ahead->by_age);
}

void read_ahead_forget_passed(struct read_ahead *ahead, int64_t committed, int64_t position)
{
    TAILQ_FOREACH_SAFE (filter, &ahead->by_age, link) {
        if (filter->limit >
            (ahead->filters.count > MAX_PASSED_FILTERS ? MAX(position, committed) : committed))
            break;
        TAILQ_REMOVE(&ahead->by_age, filter, link);
        map_remove(&ahead->filters, &filter->entry);
        free(filter->pattern);
        free(filter);
    }
}

void read_ahead_release(struct read_ahead *ahead)
{
    read_ahead_forget_passed(ahead, INT64_MAX, INT64_MAX);
    read_ahead_init(ahead);
}

void read_ahead_add_filters(struct read_ahead *ahead, const struct cancel_filter *added, size_t count)
{
    for (const struct cancel_filter *filter = added; count > 0; filter++, count--) {
        struct kept_filter *kept = map_find(&ahead->filters, filter->pattern);
        if (kept) {
            TAILQ_REMOVE(&ahead->by_age, kept, link);
        } else {
            kept = NEW(struct kept_filter);
            kept->pattern = alloc_string(filter->pattern);
            alloc_require(map_insert(&ahead->filters, &kept->entry, kept->pattern, kept));
        }
        TAILQ_INSERT_TAIL(&ahead->by_age, kept, link);
        kept->limit = filter->limit;
        ahead->known = filter->number;
        ahead->highest_limit = MAX(ahead->highest_limit, filter->limit);
    }
}

void read_ahead_note_loss(struct read_ahead *ahead)
{
    ahead->must_restore = ahead->filters.count > 0;
    ahead->known = 0;
    ahead->is_active = false;
}

void read_ahead_list_lost(const struct read_ahead *ahead, struct resp_array *list)
{
    const struct kept_filter *filter;
    if (ahead->must_restore)
        TAILQ_FOREACH (filter, &ahead->by_age, link)
            resp_add(list, ARGS(ARG_TEXT(filter->pattern), ARG_NUMBER(filter->limit)));
}

/* Jobs that are to run come first, so reading ahead stops before the workers run out of them. */
static enum read_ahead_move continue_or_return(struct read_ahead *ahead,
                                               const struct partition_window *window,
                                               const struct settings *settings)
{
    const struct filter_state *filters = &window->filters;
    struct scanned_range *range = &ahead->range;
    bool runs_low = window->jobs <= settings->window_jobs / 2 && window->bytes <= settings->window_bytes / 2;
    bool is_in_step = filters->wanted > filters->done && filters->scanned_to >= range->to;
    range->from = range->to;
    ahead->is_active = is_in_step && !runs_low && !range->is_last;
    return ahead->is_active ? READ_AHEAD_STAY : READ_AHEAD_RETURN;
}

enum read_ahead_move read_ahead_decide(struct read_ahead *ahead, const struct partition_window *window,
                                       const struct settings *settings, double now_ms)
{
    if (ahead->is_active)
        return continue_or_return(ahead, window, settings);

    const struct filter_state *filters = &window->filters;
    bool is_full = window->jobs >= settings->window_jobs || window->bytes >= settings->window_bytes;
    if (!is_full || filters->wanted <= filters->done || ahead->known < filters->latest) {
        ahead->stalled_at_ms = 0;
        return READ_AHEAD_STAY;
    }
    if (ahead->stalled_at_ms == 0)
        ahead->stalled_at_ms = now_ms;
    if (now_ms - ahead->stalled_at_ms < READ_AHEAD_DELAY_MS)
        return READ_AHEAD_WAIT;

    ahead->stalled_at_ms = 0;
    ahead->is_active = true;
    ahead->end = ahead->highest_limit;
    ahead->range = (struct scanned_range){
        .pass = filters->pass > filters->done ? filters->pass : filters->latest,
        .from = filters->scanned_to,
        .to = filters->scanned_to,
        .is_last = filters->scanned_to >= ahead->end,
    };
    return READ_AHEAD_START;
}

static bool matches(const void *context, const char *pattern)
{
    const struct filter_search *search = context;
    const struct kept_filter *filter = map_find(&search->ahead->filters, pattern);
    return filter && search->offset < filter->limit;
}

bool read_ahead_wants(const struct read_ahead *ahead, const char *tag, int64_t offset)
{
    return cancel_any_pattern(tag, offset, matches, &(struct filter_search){ahead, offset});
}

void read_ahead_note_read(struct read_ahead *ahead, int64_t next)
{
    ahead->range.to = MAX(ahead->range.to, next);
    ahead->range.is_last = ahead->range.to >= ahead->end;
}
