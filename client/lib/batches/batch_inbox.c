#include "client/lib/batches/batch_inbox.h"

#include "client/lib/batches/batch_record.h"
#include "client/lib/transport/loss_check.h"
#include "common/base/clock.h"

#include <sys/param.h>

static int64_t start_of(const json_t *record)
{
    return json_int64(json_member(json_member(record, "inbox"), "offset"), -1);
}

int32_t batch_inbox_of(const json_t *record)
{
    const json_t *inbox = json_member(record, "inbox");
    int64_t partition = json_int64(json_member(inbox, "partition"), -1);
    bool is_confirmed =
        slice_equal(json_slice(json_member(inbox, "sender")), json_slice(json_member(record, "sender")));
    return is_confirmed && partition >= 0 && partition < MAX_INBOXES && start_of(record) >= 0
               ? (int32_t)partition
               : NO_INBOX;
}

int batch_inbox_add(const struct sync_kafka *kafka, json_t *record, int32_t partition, struct error *error)
{
    struct topic_names topics;
    topic_names_init(&topics, kafka->settings->namespace);
    AUTO_JSON json_t *ends = NULL;
    if (sync_kafka_offsets(kafka, topics.inboxes, RD_KAFKA_OFFSET_END, &ends, error) < 0)
        return -error->number;
    json_t *inbox =
        json_pack("{si sI}", "partition", (int)partition, "offset", (json_int_t)offset_in(ends, partition));
    return json_object_set_new(record, "inbox", inbox) < 0 ? error_no_memory(error) : 0;
}

bool batch_inbox_confirm(json_t *record)
{
    json_t *inbox = json_member(record, "inbox");
    return !inbox || json_object_set(inbox, "sender", json_member(record, "sender")) == 0;
}

void batch_inbox_drop(json_t *record)
{
    json_object_del(record, "inbox");
}

struct topic_range {
    json_t *starts, *ends;
};

static void range_release(struct topic_range *range)
{
    json_decref(range->starts);
    json_decref(range->ends);
}

static int range_read(const struct sync_kafka *kafka, const char *topic, struct topic_range *range,
                      struct error *error)
{
    int status = sync_kafka_offsets(kafka, topic, RD_KAFKA_OFFSET_BEGINNING, &range->starts, error);
    return status < 0 ? status : sync_kafka_offsets(kafka, topic, RD_KAFKA_OFFSET_END, &range->ends, error);
}

static bool range_has(const struct topic_range *range, int32_t partition, int64_t offset)
{
    return (size_t)partition < json_array_size(range->ends) &&
           offset >= offset_in(range->starts, partition) && offset <= offset_in(range->ends, partition);
}

static int is_in_use(const struct sync_kafka *kafka, const char *topic, const json_t *record,
                     const json_t *ends, struct error *error)
{
    int64_t end = offset_in(ends, batch_inbox_of(record)), started_ms;
    if (end != start_of(record))
        return end > start_of(record);
    if (!batch_record_started_at(record, &started_ms) || clock_wall_ms() - started_ms < INBOX_SILENCE_MS)
        return 1;

    /* A dispatcher writes no notice to an inbox that has just had one. */
    AUTO_JSON json_t *since = NULL;
    if (sync_kafka_offsets(kafka, topic, MAX(started_ms - CLOCK_SKEW_MS, 0), &since, error) < 0)
        return -error->number;
    return offset_in(since, batch_inbox_of(record)) < end;
}

int batch_inbox_is_in_use(const struct sync_kafka *kafka, const json_t *record, struct error *error)
{
    struct topic_names topics;
    topic_names_init(&topics, kafka->settings->namespace);
    AUTO_JSON json_t *ends = NULL;
    int status = sync_kafka_offsets(kafka, topics.inboxes, RD_KAFKA_OFFSET_END, &ends, error);
    return status < 0 ? status : is_in_use(kafka, topics.inboxes, record, ends, error);
}

/* NS.results is checked too, so that no batch is read from copies of results that an operator has deleted. */
int batch_inbox_is_intact(const struct sync_kafka *kafka, const json_t *record, struct error *error)
{
    if (batch_inbox_of(record) == NO_INBOX)
        return 0;
    struct topic_names topics;
    topic_names_init(&topics, kafka->settings->namespace);
    CLEANUP(range_release) struct topic_range inboxes = {0};
    CLEANUP(range_release) struct topic_range results = {0};
    if (range_read(kafka, topics.inboxes, &inboxes, error) < 0 ||
        range_read(kafka, topics.of[TOPIC_RESULTS], &results, error) < 0)
        return error->number == EACCES ? 0 : -error->number;

    const json_t *starts = json_member(json_member(record, "results"), topics.of[TOPIC_RESULTS]);
    for (int32_t i = 0; (size_t)i < json_array_size(starts); i++)
        if (!range_has(&results, i, offset_in(starts, i)))
            return 0;
    return range_has(&inboxes, batch_inbox_of(record), start_of(record))
               ? is_in_use(kafka, topics.inboxes, record, inboxes.ends, error)
               : 0;
}

int batch_inbox_replay_results(struct replay *replay, const json_t *record, bool from_inbox,
                               struct error *error)
{
    struct topic_names topics;
    topic_names_init(&topics, replay->kafka->settings->namespace);
    const char *topic;
    json_t *starts;
    json_object_foreach (json_member(record, "results"), topic, starts) {
        int status = from_inbox && strcmp(topic, topics.of[TOPIC_RESULTS]) == 0
                         ? replay_add_partition(replay, topics.inboxes, batch_inbox_of(record),
                                                start_of(record), error)
                         : replay_add(replay, topic, starts, error);
        if (status < 0)
            return status;
    }
    return 0;
}
