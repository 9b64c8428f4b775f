#include "client/lib/registry.h"

#include "common/kafka/admin.h"

enum {
    MAX_REPAIRS = 4,
};

void registry_entry_release(struct registry_entry *entry)
{
    json_decref(entry->record);
    json_decref(entry->ends);
}

int registry_open(struct registry *registry, const struct settings *settings, struct error *error)
{
    batch_topic_name(settings->namespace, registry->topic);
    return survey_open(&registry->survey, settings, error);
}

void registry_close(struct registry *registry)
{
    survey_close(&registry->survey);
}

int registry_ensure(const struct registry *registry, struct error *error)
{
    return kafka_ensure_compacted_topic(registry->survey.kafka, registry->survey.settings, registry->topic,
                                        error);
}

struct search {
    const struct batch_key *key;
    struct registry_entry *entry;
    struct error damage; /* of the last record only, so that it harms no later use of the label */
};

static int apply(void *context, const rd_kafka_message_t *message, UNUSED struct error *error)
{
    struct search *search = context;
    struct registry_entry *entry = search->entry;
    if (!slice_equal((struct slice){message->key, message->key_len}, batch_key_slice(search->key)))
        return 0;
    search->damage.number = 0;
    AUTO_JSON json_t *record =
        message->len > 0 ? batch_record_parse((struct slice){message->payload, message->len}, &search->damage)
                         : NULL;
    entry->has_stale_tail = record && !batch_record_replaces(record, entry->record);
    if (!entry->has_stale_tail)
        json_decref(TAKE_AND_LEAVE(entry->record, json_incref(record)));
    return 0;
}

int registry_refresh(const struct registry *registry, const struct batch_key *key,
                     struct registry_entry *entry, struct error *error)
{
    AUTO_JSON json_t *ends = NULL;
    int status = survey_offsets(&registry->survey, registry->topic, RD_KAFKA_OFFSET_END, &ends, error);
    if (status < 0 || json_equal(ends, entry->ends))
        return status;

    AUTO_REPLAY struct replay replay = {.survey = &registry->survey};
    struct search search = {.key = key, .entry = entry};
    if (replay_add(&replay, registry->topic, entry->ends, error) < 0 ||
        replay_catch_up(&replay, apply, &search, error) < 0)
        return -error->number;
    if (search.damage.number)
        return error_set(error, search.damage.number, "%s", search.damage.message);
    json_decref(TAKE_AND_LEAVE(entry->ends, json_incref(ends)));
    return 0;
}

static int append(const struct registry *registry, const struct batch_key *key, const json_t *record,
                  struct registry_entry *entry, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, record);
    if (text.failed)
        return error_no_memory(error);
    struct survey_record written = {.topic = registry->topic,
                                    .partition = RD_KAFKA_PARTITION_UA,
                                    .key = batch_key_slice(key),
                                    .value = buffer_slice(&text)};
    if (survey_write(&registry->survey, &written, error) < 0)
        return -error->number;
    json_t *end = json_array_get(entry->ends, (size_t)written.partition);
    if (json_int64(end, -1) != written.offset)
        return registry_refresh(registry, key, entry, error);

    /* Nothing came between what was read and this record, so there is no need to read it back. */
    json_t *copy = json_deep_copy(record);
    if (!copy)
        return error_no_memory(error);
    json_decref(TAKE_AND_LEAVE(entry->record, copy));
    json_integer_set(end, written.offset + 1);
    entry->has_stale_tail = false;
    return 0;
}

int registry_write(const struct registry *registry, const struct batch_key *key, const json_t *record,
                   struct registry_entry *entry, struct error *error)
{
    AUTO_JSON json_t *ends = NULL;
    if (!entry->ends && survey_offsets(&registry->survey, registry->topic, RD_KAFKA_OFFSET_END, &ends, error))
        return -error->number;
    bool is_first = !entry->ends;
    if (is_first)
        entry->ends = TAKE_PTR(ends);
    int status = append(registry, key, record, entry, error);
    if (status < 0 && is_first)
        json_decref(TAKE_PTR(entry->ends));

    /* Compaction keeps a key's last record, so the one that counts must be the last again. */
    for (int i = 0; status == 0 && entry->has_stale_tail && i < MAX_REPAIRS; i++) {
        AUTO_JSON json_t *counting = json_incref(entry->record);
        status = append(registry, key, counting, entry, error);
    }
    if (status == 0 && entry->record && !json_equal(entry->record, record))
        return error_set(error, ESTALE, "another client has written the batch's record");
    return status;
}
