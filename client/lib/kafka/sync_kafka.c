#include "client/lib/kafka/sync_kafka.h"

#include "common/base/clock.h"
#include "common/kafka/admin.h"

int sync_kafka_open(struct sync_kafka *kafka, const struct settings *settings, struct error *error)
{
    kafka->settings = settings;
    kafka->timeout_ms = (int)settings->connect_timeout_ms;
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    /* A duplicate of a record does no harm, and records go one at a time. */
    if (kafka_conf_new(settings, RD_KAFKA_PRODUCER, &conf, error) < 0 ||
        kafka_conf_set(conf, "enable.idempotence", "false", error) < 0 ||
        kafka_conf_set_number(conf, "message.timeout.ms", settings->connect_timeout_ms, error) < 0 ||
        kafka_conf_set(conf, "isolation.level", "read_uncommitted", error) < 0)
        return -error->number;
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR);
    return kafka_open(settings, RD_KAFKA_PRODUCER, TAKE_PTR(conf), &kafka->handle, error);
}

void sync_kafka_close(struct sync_kafka *kafka)
{
    if (kafka->handle)
        rd_kafka_destroy_flags(TAKE_PTR(kafka->handle), RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

rd_kafka_resp_err_t request_partition_count(rd_kafka_t *handle, rd_kafka_topic_t *topic, int timeout_ms,
                                            int *count, rd_kafka_resp_err_t *topic_error)
{
    /* A request for all known topics may make librdkafka 2.0 have the broker create them. */
    CLEANUP(rd_kafka_metadata_destroy_at) const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_resp_err_t failure = rd_kafka_metadata(handle, false, topic, &metadata, timeout_ms);
    if (failure)
        return failure;
    *topic_error = metadata->topic_cnt == 1 ? metadata->topics->err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if (!*topic_error)
        *count = metadata->topics->partition_cnt;
    return failure;
}

rd_kafka_resp_err_t request_offsets(rd_kafka_t *handle, partition_list *list, int64_t when, int timeout_ms)
{
    for (int i = 0; i < list->cnt; i++)
        list->elems[i].offset = when;
    rd_kafka_resp_err_t failure = rd_kafka_offsets_for_times(handle, list, timeout_ms);
    for (int i = 0; i < list->cnt && !failure; i++) {
        failure = list->elems[i].err;
        if (!failure && when < 0 && list->elems[i].offset < 0)
            failure = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
    }
    return failure;
}

/* A partition with no record as late as `when` keeps the value that it has in `offsets`. */
static rd_kafka_resp_err_t look_up(rd_kafka_t *handle, const char *topic, int count, int64_t when,
                                   int timeout_ms, json_t *offsets)
{
    AUTO_PARTITIONS partition_list *list = rd_kafka_topic_partition_list_new(count);
    rd_kafka_topic_partition_list_add_range(list, topic, 0, count - 1);
    rd_kafka_resp_err_t failure = request_offsets(handle, list, when, timeout_ms);
    for (int i = 0; i < count && !failure; i++) {
        int64_t offset = rd_kafka_topic_partition_list_find(list, topic, i)->offset;
        if (when < 0 ? json_array_append_new(offsets, json_integer(offset))
                     : offset >= 0 && json_integer_set(json_array_get(offsets, (size_t)i), offset))
            return RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE;
    }
    return failure;
}

static rd_kafka_resp_err_t try_offsets(rd_kafka_t *handle, const char *name, int64_t when, int timeout_ms,
                                       json_t *offsets)
{
    CLEANUP(rd_kafka_topic_destroy_at) rd_kafka_topic_t *topic = rd_kafka_topic_new(handle, name, NULL);
    if (!topic)
        return rd_kafka_last_error();
    int count = 0;
    json_array_clear(offsets);
    rd_kafka_resp_err_t topic_error = RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_resp_err_t failure = request_partition_count(handle, topic, timeout_ms, &count, &topic_error);
    if (topic_error && topic_error != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART &&
        topic_error != RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION)
        return topic_error;
    if (count > 0 && when >= 0)
        failure = look_up(handle, name, count, RD_KAFKA_OFFSET_END, timeout_ms, offsets);
    return failure || count == 0 ? failure : look_up(handle, name, count, when, timeout_ms, offsets);
}

int sync_kafka_offsets(const struct sync_kafka *kafka, const char *topic, int64_t when, json_t **offsets,
                       struct error *error)
{
    AUTO_JSON json_t *found = json_array();
    if (!found)
        return error_no_memory(error);
    double deadline = clock_monotonic_ms() + kafka->timeout_ms;

    rd_kafka_resp_err_t failure = RD_KAFKA_RESP_ERR__TIMED_OUT;
    for (int left_ms; (left_ms = (int)(deadline - clock_monotonic_ms())) > 0; usleep(RETRY_PAUSE_US)) {
        failure = try_offsets(kafka->handle, topic, when, left_ms, found);
        if (!failure) {
            *offsets = TAKE_PTR(found);
            return 0;
        }
        if (failure == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            return error_set(error, EACCES, "Kafka at %s refuses access to topic %s", kafka->settings->kafka,
                             topic);
    }
    return error_set(error, EHOSTUNREACH, "cannot reach Kafka at %s, to ask about %s: %s",
                     kafka->settings->kafka, topic, rd_kafka_err2str(failure));
}

int sync_kafka_store_offsets(const struct sync_kafka *kafka, const char *topic, int64_t when, json_t *object,
                             const char *key, struct error *error)
{
    json_t *offsets = NULL;
    if (sync_kafka_offsets(kafka, topic, when, &offsets, error) < 0)
        return -error->number;
    return json_object_set_new(object, key, offsets) < 0 ? error_no_memory(error) : 0;
}

/* message.timeout.ms ends this wait. */
static rd_kafka_resp_err_t await_report(rd_kafka_t *handle, struct sync_record *record)
{
    CLEANUP(rd_kafka_queue_destroy_at) rd_kafka_queue_t *queue = rd_kafka_queue_get_main(handle);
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

int sync_kafka_write(const struct sync_kafka *kafka, struct sync_record *record, struct error *error)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(1);
    if (record->correlation)
        rd_kafka_header_add(headers, HEADER_CORRELATION, -1, record->correlation, -1);
    rd_kafka_resp_err_t failure = rd_kafka_producev(
        kafka->handle, RD_KAFKA_V_TOPIC(record->topic), RD_KAFKA_V_PARTITION(record->partition),
        RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_END);
    if (failure)
        rd_kafka_headers_destroy(headers);
    else
        failure = await_report(kafka->handle, record);
    if (failure)
        return error_set(error, failure == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? EACCES : EIO,
                         "cannot write to %s on Kafka at %s: %s", record->topic, kafka->settings->kafka,
                         rd_kafka_err2str(failure));
    return 0;
}
