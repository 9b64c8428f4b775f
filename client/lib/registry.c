#include "client/lib/registry.h"

#include "common/kafka/admin.h"

int registry_open(struct registry *registry, const struct settings *settings, struct error *error)
{
    snprintf(registry->topic, sizeof registry->topic, "%s.batches", settings->namespace);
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

static int replace(json_t **latest, struct slice text, struct error *error)
{
    json_t *parsed = text.size > 0 ? batch_record_parse(text, error) : NULL;
    if (text.size > 0 && !parsed)
        return -error->number;
    json_decref(TAKE_AND_LEAVE(*latest, parsed));
    return 0;
}

/* Only the last record is parsed, so one that is damaged harms no later use of its label. */
struct search {
    const struct batch_key *key;
    bool found;
    struct buffer text;
};

static int keep_last(void *context, const rd_kafka_message_t *record, struct error *error)
{
    struct search *search = context;
    if (!slice_equal((struct slice){record->key, record->key_len}, batch_key_slice(search->key)))
        return 0;
    search->found = true;
    buffer_release(&search->text);
    if (record->payload)
        buffer_append(&search->text, record->payload, record->len);
    return search->text.failed ? error_no_memory(error) : 0;
}

int registry_refresh(const struct registry *registry, const struct batch_key *key, json_t **ends,
                     json_t **latest, struct error *error)
{
    AUTO_JSON json_t *ends_now = NULL;
    int status = survey_offsets(&registry->survey, registry->topic, RD_KAFKA_OFFSET_END, &ends_now, error);
    if (status < 0 || json_equal(ends_now, *ends))
        return status;

    AUTO_REPLAY struct replay replay = {.survey = &registry->survey};
    struct search search = {.key = key};
    status = replay_add(&replay, registry->topic, *ends, error);
    if (status == 0)
        status = replay_catch_up(&replay, keep_last, &search, error);
    if (status == 0 && search.found)
        status = replace(latest, buffer_slice(&search.text), error);
    if (status == 0)
        json_decref(TAKE_AND_LEAVE(*ends, json_incref(ends_now)));
    buffer_release(&search.text);
    return status;
}

/* The message's own timeout ends this wait. */
static rd_kafka_resp_err_t await_report(rd_kafka_t *kafka)
{
    CLEANUP(rd_kafka_queue_destroy_at) rd_kafka_queue_t *queue = rd_kafka_queue_get_main(kafka);
    for (;;) {
        CLEANUP(rd_kafka_event_destroy_at) rd_kafka_event_t *event = rd_kafka_queue_poll(queue, -1);
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR)
            return rd_kafka_event_message_next(event)->err;
    }
}

int registry_write(const struct registry *registry, const struct batch_key *key, const json_t *record,
                   struct error *error)
{
    const struct survey *survey = &registry->survey;
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, record);
    if (text.failed)
        return error_no_memory(error);
    rd_kafka_resp_err_t failure = rd_kafka_producev(
        survey->kafka, RD_KAFKA_V_TOPIC(registry->topic), RD_KAFKA_V_KEY(key->bytes, key->size),
        RD_KAFKA_V_VALUE(text.data, text.size), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_END);
    if (!failure)
        failure = await_report(survey->kafka);
    if (failure)
        return error_set(error, failure == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? EACCES : EIO,
                         "cannot write to %s on Kafka at %s: %s", registry->topic, survey->settings->kafka,
                         rd_kafka_err2str(failure));
    return 0;
}
