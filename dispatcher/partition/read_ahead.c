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
}

void read_ahead_list_lost(const struct read_ahead *ahead, struct resp_array *list)
{
    const struct kept_filter *filter;
    if (ahead->must_restore)
        TAILQ_FOREACH (filter, &ahead->by_age, link)
            resp_add(list, ARGS(ARG_TEXT(filter->pattern), ARG_NUMBER(filter->limit)));
}

bool read_ahead_has_room(const struct flow_table *flows)
{
    return flows->read_ahead.jobs < MAX_READ_AHEAD_JOBS &&
           flows->read_ahead.bytes < flows->limits.window.bytes;
}

/* It stays behind the scan, which hands each later record either to Redis's filters or to a range. */
int64_t read_ahead_resume_point(const struct read_ahead *ahead, const struct filter_state *filters,
                                const struct flow_table *flows)
{
    bool is_wanted = filters->wanted > filters->done && ahead->known >= filters->latest;
    return is_wanted && filters->scanned_to < flows->scanned && read_ahead_has_room(flows)
               ? filters->scanned_to
               : NO_OFFSET;
}

struct scanned_range read_ahead_begin(const struct read_ahead *ahead, const struct filter_state *filters)
{
    return (struct scanned_range){
        .pass = filters->pass > filters->done ? filters->pass : filters->latest,
        .from = filters->scanned_to,
        .to = filters->scanned_to,
        .is_last = filters->scanned_to >= ahead->highest_limit,
    };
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

void read_ahead_note_read(const struct read_ahead *ahead, struct scanned_range *range, int64_t next)
{
    range->to = MAX(range->to, next);
    range->is_last = range->to >= ahead->highest_limit;
}
