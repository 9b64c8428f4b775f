#include "client/lib/batches/batch_topic.h"

enum {
    MAX_REPAIRS = 4,
};

void stored_batch_release(struct stored_batch *stored)
{
    json_decref(stored->record);
    json_decref(stored->ends);
}

int batch_topic_open(struct batch_topic *batch_topic, const struct settings *settings, struct error *error)
{
    batch_topic_name(settings->namespace, batch_topic->name);
    return sync_kafka_open(&batch_topic->kafka, settings, error);
}

struct key_search {
    const struct batch_key *key;
    struct stored_batch *stored;
    struct error damage; /* of the last record only, so that damage harms no later use of the label */
};

static int apply(void *context, const rd_kafka_message_t *message, UNUSED struct error *error)
{
    struct key_search *search = context;
    struct stored_batch *stored = search->stored;
    if (!slice_equal((struct slice){message->key, message->key_len}, batch_key_slice(search->key)))
        return 0;
    search->damage.number = 0;
    AUTO_JSON json_t *record =
        message->len > 0 ? batch_record_parse(value_of(message), &search->damage) : NULL;
    stored->has_stale_tail = record && !batch_record_replaces(record, stored->record);
    if (!stored->has_stale_tail)
        json_decref(TAKE_AND_LEAVE(stored->record, json_incref(record)));
    return 0;
}

int batch_topic_refresh(const struct batch_topic *batch_topic, const struct batch_key *key,
                        struct stored_batch *stored, struct error *error)
{
    AUTO_JSON json_t *ends = NULL;
    int status =
        sync_kafka_offsets(&batch_topic->kafka, batch_topic->name, RD_KAFKA_OFFSET_END, &ends, error);
    if (status < 0 || json_equal(ends, stored->ends))
        return status;

    AUTO_REPLAY struct replay replay = {.kafka = &batch_topic->kafka};
    struct key_search search = {.key = key, .stored = stored};
    if (replay_add(&replay, batch_topic->name, stored->ends, error) < 0 ||
        replay_catch_up(&replay, apply, &search, error) < 0)
        return -error->number;
    if (search.damage.number)
        return error_set(error, search.damage.number, "%s", search.damage.message);
    json_decref(TAKE_AND_LEAVE(stored->ends, json_incref(ends)));
    return 0;
}

static int append(const struct batch_topic *batch_topic, const struct batch_key *key, const json_t *record,
                  struct stored_batch *stored, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, record);
    if (text.failed)
        return error_no_memory(error);
    struct sync_record written = {.topic = batch_topic->name,
                                  .partition = RD_KAFKA_PARTITION_UA,
                                  .key = batch_key_slice(key),
                                  .value = buffer_slice(&text)};
    if (sync_kafka_write(&batch_topic->kafka, &written, error) < 0)
        return -error->number;
    json_t *end = json_array_get(stored->ends, (size_t)written.partition);
    if (json_int64(end, -1) != written.offset)
        return batch_topic_refresh(batch_topic, key, stored, error);

    /* Nothing came between what was read and this record, so there is no need to read it back. */
    json_t *copy = json_deep_copy(record);
    if (!copy)
        return error_no_memory(error);
    json_decref(TAKE_AND_LEAVE(stored->record, copy));
    json_integer_set(end, written.offset + 1);
    stored->has_stale_tail = false;
    return 0;
}

int batch_topic_write(const struct batch_topic *batch_topic, const struct batch_key *key,
                      const json_t *record, struct stored_batch *stored, struct error *error)
{
    bool is_first = !stored->ends;
    if (is_first &&
        sync_kafka_offsets(&batch_topic->kafka, batch_topic->name, RD_KAFKA_OFFSET_END, &stored->ends, error))
        return -error->number;
    int status = append(batch_topic, key, record, stored, error);
    if (status < 0 && is_first)
        json_decref(TAKE_PTR(stored->ends));

    /* Compaction keeps a key's last record, so the current record is written again to be the last. */
    for (int i = 0; status == 0 && stored->has_stale_tail && i < MAX_REPAIRS; i++) {
        AUTO_JSON json_t *current = json_incref(stored->record);
        status = append(batch_topic, key, current, stored, error);
    }
    if (status == 0 && stored->record && !json_equal(stored->record, record))
        return error_set(error, ESTALE, "another client has written the batch's record");
    return status;
}
