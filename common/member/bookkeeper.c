#include "common/member/bookkeeper.h"

#include "common/base/alloc.h"
#include "common/metrics/activity.h"
#include "common/metrics/totals.h"
#include "common/protocol/json_text.h"
#include "common/redis/observation.h"

enum {
    REPORT_MS = 1000,
};

struct bookkeeper {
    struct store *store;
    struct totals totals;
    struct activity activity; /* these two have what is not yet reported */
    struct failures failures;
    struct trigger *report;
};

/* What cannot be reported is dropped: it would show later as a peak that never was. */
void bookkeeper_report(struct bookkeeper *bookkeeper)
{
    AUTO_JSON json_t *counts = activity_to_json(&bookkeeper->activity);
    AUTO_JSON json_t *failures = failures_to_json(&bookkeeper->failures);
    if (store_is_joined(bookkeeper->store) && json_object_size(counts) + json_array_size(failures) > 0)
        store_report_activity(bookkeeper->store, counts, failures);
    bookkeeper->activity = (struct activity){0};
    bookkeeper->failures.seen = 0;
}

static void on_report_due(void *context)
{
    bookkeeper_report(context);
}

void bookkeeper_count(struct bookkeeper *bookkeeper, const struct sample *sample)
{
    if (!sample)
        return;
    totals_add(&bookkeeper->totals, sample);
    activity_add(&bookkeeper->activity, sample);
    failures_add(&bookkeeper->failures, sample);
    trigger_after_at_most(bookkeeper->report, REPORT_MS);
}

void bookkeeper_expose(const struct bookkeeper *bookkeeper, struct buffer *text)
{
    totals_expose(&bookkeeper->totals, text);
}

struct bookkeeper *bookkeeper_new(struct event_base *base, struct store *store)
{
    struct bookkeeper *bookkeeper = NEW(struct bookkeeper);
    bookkeeper->store = store;
    bookkeeper->report = trigger_new(base, on_report_due, bookkeeper);
    return bookkeeper;
}

void bookkeeper_destroy(struct bookkeeper *bookkeeper)
{
    if (!bookkeeper)
        return;
    trigger_destroy(bookkeeper->report);
    totals_release(&bookkeeper->totals);
    free(bookkeeper);
}
