#include "client/lib/batches/ownership.h"

#include "client/lib/batches/batch_inbox.h"

static int note_superseded(struct recorded_batch *batch, struct error *error)
{
    batch->is_superseded = true;
    return error_set(error, ESTALE, "another client is sending the batch '%s' now, so this one has stopped",
                     json_member_string(batch->record, "label"));
}

static bool is_own(const struct batch_recording *recording, const json_t *sender)
{
    return slice_is(json_slice(sender), recording->token);
}

int ownership_check(const struct batch_recording *recording, struct recorded_batch *batch,
                    struct error *error)
{
    if (batch->is_superseded)
        return note_superseded(batch, error);
    if (!batch->stored.ends)
        return 0; /* a new use of a label replaces whatever is there */
    AUTO_JSON json_t *before = json_incref(batch->stored.record);
    int status = batch_topic_refresh(&recording->batch_topic, &batch->key, &batch->stored, error);
    const json_t *now = batch->stored.record; /* perhaps from a write of ours that seemed to fail */
    if (status == -EPROTO ||
        (now && !json_equal(now, before) && !is_own(recording, json_member(now, "sender"))))
        return note_superseded(batch, error);
    batch->needs_check = status < 0;
    return status;
}

/* Following the topic only lets a superseded client stop early, so a full reader is no failure. */
static int follow_batch_topic(const struct batch_recording *recording, struct error *error)
{
    int status = recording->transport->follow(recording->transport, recording->batch_topic.name, error);
    return status == -EMFILE ? 0 : status;
}

int ownership_write(const struct batch_recording *recording, struct recorded_batch *batch,
                    struct error *error)
{
    if (ownership_check(recording, batch, error) < 0)
        return -error->number;
    bool starts_afresh = !batch->stored.ends;
    int64_t revision = starts_afresh ? 0 : json_int64(json_member(batch->stored.record, "revision"), 0) + 1;
    int64_t size = batch_record_size(batch->record);
    if (json_object_set_new(batch->record, "revision", json_integer(revision)) < 0 ||
        json_object_set_new(batch->record, "sender_size", size < 0 ? json_null() : json_integer(size)) < 0 ||
        json_object_set_new(batch->record, "sender", json_string(recording->token)) < 0 ||
        !batch_inbox_confirm(batch->record))
        return error_no_memory(error);
    int status =
        batch_topic_write(&recording->batch_topic, &batch->key, batch->record, &batch->stored, error);
    if (status < 0)
        return status == -ESTALE || status == -EPROTO ? note_superseded(batch, error) : status;
    batch->is_changed = false;
    if (TAKE_AND_LEAVE(batch->is_owned, true))
        return 0;
    batch->needs_check = true; /* for writes from before the topic is followed */
    return follow_batch_topic(recording, error);
}

static int fence_topic(const struct sync_kafka *kafka, struct sync_record *fence, json_t *offsets,
                       struct error *error)
{
    AUTO_JSON json_t *ends = NULL;
    int status = sync_kafka_offsets(kafka, fence->topic, RD_KAFKA_OFFSET_END, &ends, error);
    for (int32_t i = 0; status == 0 && (size_t)i < json_array_size(ends); i++) {
        fence->partition = i;
        status = sync_kafka_write(kafka, fence, error);
        if (status == 0 && json_array_append_new(offsets, json_integer(fence->offset)) < 0)
            return error_no_memory(error);
    }
    return status;
}

int ownership_fence(const struct batch_recording *recording, struct recorded_batch *batch,
                    struct error *error)
{
    /* Any job can be the fence. This one is cheap, has no effect, and needs no worker. */
    AUTO_JSON json_t *job = json_pack("{ss ss sO* si}", "id", "sandq-fence", "op", "session.list", "tenant",
                                      json_member(batch->record, "tenant"), "limit", 1);
    AUTO_JSON json_t *by_topic = json_object();
    AUTO_BUFFER struct buffer text = {0};
    if (job)
        json_text_append(&text, job);
    if (!job || text.failed)
        return error_no_memory(error);
    char mark[SENDER_MARK_SIZE];
    batch_record_format_mark(batch->record, mark);

    struct sync_record fence = {.value = buffer_slice(&text), .correlation = mark};
    json_t *starts;
    json_object_foreach (json_member(batch->record, "jobs"), fence.topic, starts) {
        json_t *offsets = json_array();
        if (json_object_set_new(by_topic, fence.topic, offsets) < 0)
            return error_no_memory(error);
        if (fence_topic(&recording->batch_topic.kafka, &fence, offsets, error) < 0)
            return -error->number;
    }
    return batch_record_add_fence(batch->record, by_topic, error);
}

void ownership_observe(const struct batch_recording *recording, struct slice key, struct slice text)
{
    struct recorded_batch *batch = recording_find(recording, key);
    AUTO_JSON json_t *sender = batch && text.data ? json_text_parse_member(text, "sender") : NULL;
    if (batch && !is_own(recording, sender))
        batch->needs_check = true;
}
