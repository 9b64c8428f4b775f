#include "client/lib/survey.h"

#include "common/base/clock.h"
#include "common/protocol/topics.h"

enum {
    RETRY_PAUSE_US = 20000,
};

int survey_open(struct survey *survey, const struct settings *settings, struct error *error)
{
    survey->settings = settings;
    survey->timeout_ms = (int)settings->connect_timeout_ms;
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    /* It writes one record at a time, and one that is written twice does no harm. */
    if (kafka_conf_new(settings, RD_KAFKA_PRODUCER, &conf, error) < 0 ||
        kafka_conf_set(conf, "enable.idempotence", "false", error) < 0 ||
        kafka_conf_set_number(conf, "message.timeout.ms", settings->connect_timeout_ms, error) < 0 ||
        kafka_conf_set(conf, "isolation.level", "read_uncommitted", error) < 0)
        return -error->number;
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR);
    return kafka_open(settings, RD_KAFKA_PRODUCER, TAKE_PTR(conf), &survey->kafka, error);
}

void survey_close(struct survey *survey)
{
    if (survey->kafka)
        rd_kafka_destroy_flags(TAKE_PTR(survey->kafka), RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

static rd_kafka_resp_err_t count_partitions(rd_kafka_t *kafka, const char *name, int timeout_ms, int *count)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka, name, NULL);
    if (!topic)
        return rd_kafka_last_error();
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t failure = rd_kafka_metadata(kafka, false, topic, &metadata, timeout_ms);
    rd_kafka_topic_destroy(topic);
    if (failure)
        return failure;
    failure = metadata->topic_cnt == 1 ? metadata->topics->err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    *count = failure ? 0 : metadata->topics->partition_cnt;
    rd_kafka_metadata_destroy(metadata);
    bool absent =
        failure == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || failure == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
    return absent ? RD_KAFKA_RESP_ERR_NO_ERROR : failure;
}

/* A partition without a record that late keeps what `offsets` has for it. */
static rd_kafka_resp_err_t look_up(rd_kafka_t *kafka, const char *topic, int count, int64_t when,
                                   int timeout_ms, json_t *offsets)
{
    CLEANUP(rd_kafka_topic_partition_list_destroy_at)
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(count);
    for (int i = 0; i < count; i++)
        rd_kafka_topic_partition_list_add(list, topic, i)->offset = when;
    rd_kafka_resp_err_t failure = rd_kafka_offsets_for_times(kafka, list, timeout_ms);
    for (int i = 0; i < count && !failure; i++) {
        const rd_kafka_topic_partition_t *found = rd_kafka_topic_partition_list_find(list, topic, i);
        if (found->err || (found->offset < 0 && when < 0))
            return found->err ? found->err : RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
        if (when < 0
                ? json_array_append_new(offsets, json_integer(found->offset))
                : found->offset >= 0 && json_integer_set(json_array_get(offsets, (size_t)i), found->offset))
            return RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE;
    }
    return failure;
}

static rd_kafka_resp_err_t ask(rd_kafka_t *kafka, const char *topic, int64_t when, int timeout_ms,
                               json_t *offsets)
{
    int count = 0;
    json_array_clear(offsets);
    rd_kafka_resp_err_t failure = count_partitions(kafka, topic, timeout_ms, &count);
    if (!failure && count > 0 && when >= 0)
        failure = look_up(kafka, topic, count, RD_KAFKA_OFFSET_END, timeout_ms, offsets);
    return failure || count == 0 ? failure : look_up(kafka, topic, count, when, timeout_ms, offsets);
}

int survey_offsets(const struct survey *survey, const char *topic, int64_t when, json_t **offsets,
                   struct error *error)
{
    AUTO_JSON json_t *found = json_array();
    if (!found)
        return error_no_memory(error);
    double deadline = clock_monotonic_ms() + survey->timeout_ms;

    /* A partition that was just made refuses for a moment. */
    rd_kafka_resp_err_t failure = RD_KAFKA_RESP_ERR__TIMED_OUT;
    for (int left_ms; (left_ms = (int)(deadline - clock_monotonic_ms())) > 0; usleep(RETRY_PAUSE_US)) {
        failure = ask(survey->kafka, topic, when, left_ms, found);
        if (!failure) {
            *offsets = TAKE_PTR(found);
            return 0;
        }
        if (failure == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            return error_set(error, EACCES, "Kafka at %s refuses access to topic %s", survey->settings->kafka,
                             topic);
    }
    return error_set(error, EHOSTUNREACH, "cannot reach Kafka at %s, to ask about %s: %s",
                     survey->settings->kafka, topic, rd_kafka_err2str(failure));
}

/* The message's own timeout ends this wait. */
static rd_kafka_resp_err_t await_report(rd_kafka_t *kafka, struct survey_record *record)
{
    CLEANUP(rd_kafka_queue_destroy_at) rd_kafka_queue_t *queue = rd_kafka_queue_get_main(kafka);
    for (;;) {
        CLEANUP(rd_kafka_event_destroy_at) rd_kafka_event_t *event = rd_kafka_queue_poll(queue, -1);
        if (rd_kafka_event_type(event) != RD_KAFKA_EVENT_DR)
            continue;
        const rd_kafka_message_t *report = rd_kafka_event_message_next(event);
        record->partition = report->partition;
        record->offset = report->offset;
        return report->err;
    }
}

int survey_write(const struct survey *survey, struct survey_record *record, struct error *error)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(1);
    if (record->correlation)
        rd_kafka_header_add(headers, HEADER_CORRELATION, -1, record->correlation, -1);
    rd_kafka_resp_err_t failure = rd_kafka_producev(
        survey->kafka, RD_KAFKA_V_TOPIC(record->topic), RD_KAFKA_V_PARTITION(record->partition),
        RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_END);
    if (failure)
        rd_kafka_headers_destroy(headers);
    else
        failure = await_report(survey->kafka, record);
    if (failure)
        return error_set(error, failure == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? EACCES : EIO,
                         "cannot write to %s on Kafka at %s: %s", record->topic, survey->settings->kafka,
                         rd_kafka_err2str(failure));
    return 0;
}
