#include "client/lib/batches/batch_record.h"

#include "client/lib/kafka/sync_kafka.h"
#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/base/utf8.h"

enum {
    BATCH_RECORD_VERSION = 1,
    MAX_COUNT = 999999999, /* the next epoch must fit MAX_EPOCH_DIGITS */
};

static bool is_label(struct slice text)
{
    return text.size > 0 && text.size <= MAX_LABEL_BYTES;
}

static bool name_from(const json_t *tenant, const json_t *label, struct batch_name *name)
{
    bool has_tenant = tenant && !json_is_null(tenant);
    *name =
        (struct batch_name){has_tenant ? json_slice(tenant) : slice_of(DEFAULT_TENANT), json_slice(label)};
    return is_label(name->tenant) && is_label(name->label);
}

bool batch_name_in(const json_t *object, struct batch_name *name)
{
    return name_from(json_member(object, "tenant"), json_member(object, "batch"), name);
}

int batch_name_make(const char *tenant, const char *label, struct batch_name *name, struct error *error)
{
    *name = (struct batch_name){slice_of(tenant ? tenant : DEFAULT_TENANT), slice_of(label)};
    if (is_label(name->tenant) && is_label(name->label) && utf8_is_valid(name->tenant) &&
        utf8_is_valid(name->label))
        return 0;
    return error_set(error, EINVAL, "a batch's label and tenant are each 1 to %d bytes of UTF-8",
                     MAX_LABEL_BYTES);
}

struct batch_key batch_key_of(struct batch_name name)
{
    struct batch_key key;
    char *end = key.bytes + snprintf(key.bytes, sizeof key.bytes, "%zu:", name.tenant.size);
    end = mempcpy(end, name.tenant.data, name.tenant.size);
    *end++ = ':';
    end = mempcpy(end, name.label.data, name.label.size);
    key.size = (size_t)(end - key.bytes);
    return key;
}

struct batch_key batch_key_in(struct slice text)
{
    AUTO_JSON json_t *label = json_text_parse_member(text, "batch");
    AUTO_JSON json_t *tenant = label ? json_text_parse_member(text, "tenant") : NULL;
    struct batch_name name;
    return name_from(tenant, label, &name) ? batch_key_of(name) : (struct batch_key){0};
}

bool batch_key_matches(const struct batch_key *key, struct slice job_or_result)
{
    struct batch_key found = batch_key_in(job_or_result);
    return slice_equal(batch_key_slice(&found), batch_key_slice(key));
}

json_t *batch_record_new(struct batch_name name, struct error *error)
{
    char id[TOKEN_TEXT_SIZE], now[TIMESTAMP_SIZE];
    if (token_generate(id, error) < 0)
        return NULL;
    timestamp_format(clock_wall_ms(), now);
    json_t *record =
        json_pack("{si ss ss% ss% ss s{} s{} s{} sn}", "v", BATCH_RECORD_VERSION, "id", id, "tenant",
                  name.tenant.data, name.tenant.size, "label", name.label.data, name.label.size, "started_at",
                  now, "jobs", "results", "unmarked_ends", "size");
    if (!record)
        error_no_memory(error);
    return record;
}

static bool is_offsets_by_topic(json_t *object)
{
    const char *topic;
    json_t *offsets;
    json_object_foreach (object, topic, offsets)
        if (!json_is_array(offsets) || strlen(topic) >= TOPIC_NAME_SIZE)
            return false;
    return json_is_object(object);
}

static bool is_count(const json_t *number)
{
    return !number || (json_int64(number, -1) >= 0 && json_int64(number, -1) < MAX_COUNT);
}

/* A client that adds jobs without a mark or an inbox changes `size`, but leaves `sender_size` as it was. */
static json_t *without_outdated_fields(json_t *record)
{
    const json_t *sender_size = json_object_get(record, "sender_size");
    if (sender_size && json_int64(sender_size, -1) != batch_record_size(record)) {
        json_object_del(record, "unmarked_ends");
        json_object_del(record, "inbox");
    }
    return record;
}

json_t *batch_record_parse(struct slice text, struct error *error)
{
    AUTO_JSON json_t *record = json_text_parse(text, error);
    if (json_int64(json_member(record, "v"), 0) > BATCH_RECORD_VERSION)
        error_set(error, EPROTO, "the batch was recorded by a later release of sandq");
    else if (!is_offsets_by_topic(json_member(record, "jobs")) ||
             !is_offsets_by_topic(json_member(record, "results")) ||
             !is_count(json_member(record, "epoch")) || !is_count(json_member(record, "revision")))
        error_set(error, EPROTO, "the record of the batch is damaged");
    else
        return without_outdated_fields(TAKE_PTR(record));
    return NULL;
}

bool batch_record_is_same(const json_t *record, const json_t *other)
{
    return record && other &&
           slice_equal(json_slice(json_member(record, "id")), json_slice(json_member(other, "id")));
}

bool batch_record_started_at(const json_t *record, int64_t *wall_ms)
{
    const char *text = json_member_string(record, "started_at");
    int64_t parsed;
    if (!text || !timestamp_parse(text, &parsed))
        return false;
    *wall_ms = parsed;
    return true;
}

int64_t batch_record_size(const json_t *record)
{
    return json_int64(json_member(record, "size"), -1);
}

bool batch_record_replaces(const json_t *record, const json_t *current)
{
    int64_t revision = json_int64(json_member(record, "revision"), -1);
    int64_t current_revision = json_int64(json_member(current, "revision"), 0);
    if (!current || revision < 0)
        return true;
    if (!batch_record_is_same(record, current))
        return revision == 0;
    return revision > current_revision ||
           (revision == current_revision &&
            json_equal(json_member(record, "sender"), json_member(current, "sender")));
}

int64_t batch_record_epoch(const json_t *record)
{
    return json_int64(json_member(record, "epoch"), 0);
}

void batch_record_format_mark(const json_t *record, char mark[SENDER_MARK_SIZE])
{
    struct slice id = json_slice(json_member(record, "id"));
    snprintf(mark, SENDER_MARK_SIZE, SENDER_MARK "%.*s.%d", (int)id.size, id.data ? id.data : "",
             (int)batch_record_epoch(record));
}

bool batch_record_has_sender(const json_t *record, const struct sender *sender)
{
    return sender->text.data && slice_equal(sender->batch_id, json_slice(json_member(record, "id")));
}

int batch_record_add_fence(json_t *record, json_t *offsets_by_topic, struct error *error)
{
    if (!json_is_array(json_member(record, "fences")))
        json_object_set_new(record, "fences", json_array());
    json_t *fence =
        json_pack("{sI sO}", "epoch", (json_int_t)batch_record_epoch(record), "offsets", offsets_by_topic);
    return json_array_append_new(json_member(record, "fences"), fence) < 0 ? error_no_memory(error) : 0;
}

/* Where `ends_by_topic` is absent, there is no bound. */
static bool is_before(const json_t *ends_by_topic, const struct source *source)
{
    return !ends_by_topic ||
           source->offset < offset_in(json_member(ends_by_topic, source->topic), source->partition);
}

static bool is_fenced(const json_t *record, const struct source *source, int64_t epoch)
{
    const json_t *fences = json_member(record, "fences");
    for (size_t i = 0; i < json_array_size(fences); i++) {
        const json_t *fence = json_array_get(fences, i);
        const json_t *offset = json_array_get(json_member(json_member(fence, "offsets"), source->topic),
                                              (size_t)source->partition);
        if (epoch < json_int64(json_member(fence, "epoch"), 0) &&
            source->offset > json_int64(offset, INT64_MAX))
            return true;
    }
    return false;
}

bool batch_record_covers(const json_t *record, const struct source *source, const struct sender *sender)
{
    const json_t *starts = json_member(json_member(record, "jobs"), source->topic);
    const json_t *ends = json_member(record, "job_ends");
    if (!starts || source->offset < offset_in(starts, source->partition) ||
        (json_member(ends, source->topic) && !is_before(ends, source)))
        return false;
    if (!sender->text.data)
        return is_before(json_member(record, "unmarked_ends"), source);
    return batch_record_has_sender(record, sender) && !is_fenced(record, source, sender->epoch);
}

bool is_superseded_result(struct slice result)
{
    struct slice error = json_text_member(result, "error");
    return error.data && slice_is(json_text_member(error, "code"), "\"superseded\"");
}

bool source_in(struct slice result, struct source *source)
{
    AUTO_JSON json_t *object = json_text_parse_member(result, "source");
    const char *topic = json_member_string(object, "topic");
    int64_t partition = json_int64(json_member(object, "partition"), -1);
    *source = (struct source){.partition = (int32_t)partition,
                              .offset = json_int64(json_member(object, "offset"), -1),
                              .timestamp = json_int64(json_member(object, "timestamp"), -1)};
    snprintf(source->topic, sizeof source->topic, "%s", topic ? topic : "");
    return topic && partition >= 0 && partition <= INT32_MAX && source->offset >= 0;
}
