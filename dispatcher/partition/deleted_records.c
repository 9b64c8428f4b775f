#include "dispatcher/partition/deleted_records.h"

#include "common/log/log.h"

#include <inttypes.h>
#include <sys/param.h>

static void report(struct partition *partition, int64_t count, struct offset_range range)
{
    if (count == 0)
        return;
    log_error("Kafka has deleted %" PRId64 " records of %s before they were read, at offsets %" PRId64
              " to %" PRId64 "; they get no result. The topic's retention is too short for its backlog",
              count, partition->name, range.from, range.to - 1);
    partition->context->deleted_records += (uint64_t)count;
}

/*
 * librdkafka skips to the start of the log by itself. A transaction also leaves a gap in the offsets, so only
 * the part below that start counts. Nothing says how many records of that part were deferred. So those count
 * at once that cannot fit in what is left of the log, and the others when every range has been read.
 */
void deleted_records_note_gap(struct partition *partition, const struct record_stream *stream, int64_t offset)
{
    struct flow_table *flows = &partition->flows;
    struct offset_range bounds;
    if (!record_stream_find_bounds(stream, &bounds))
        return;
    struct offset_range gone = {flow_table_admitted_below(flows), MIN(bounds.from, offset)};
    if (gone.to <= gone.from)
        return;
    int64_t unread = MAX(gone.to - flows->scanned, 0), deferred = 0;
    if (gone.from < flows->scanned) {
        deferred = MAX(flows->deferred_count - MAX(flows->scanned - gone.to, 0), 0);
        partition->deleted =
            (struct offset_range){partition->deleted.to > 0 ? partition->deleted.from : gone.from, gone.to};
    }
    flows->deferred_count -= deferred;
    flow_table_skip_to(flows, gone.to);
    report(partition, unread + deferred, gone);
}

void deleted_records_count_rest(struct partition *partition)
{
    if (!TAILQ_EMPTY(&partition->flows.deferred))
        return;
    int64_t rest = TAKE_AND_LEAVE(partition->flows.deferred_count, 0);
    if (partition->deleted.to > 0)
        report(partition, rest, TAKE_AND_LEAVE(partition->deleted, (struct offset_range){0}));
}
