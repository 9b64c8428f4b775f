#include "client/lib/kafka/job_offsets.h"

#include "common/base/clock.h"
#include "common/protocol/topics.h"

enum {
    FIRST_TRY_MS = 250,
};

int job_offsets_open(struct sync_kafka *kafka, const struct settings *settings, int timeout_ms,
                     struct error *error)
{
    *kafka = (struct sync_kafka){.settings = settings, .timeout_ms = timeout_ms};
    char group[TOPIC_NAME_SIZE];
    snprintf(group, sizeof group, "%s.dispatchers", settings->namespace);
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    if (kafka_conf_new(settings, RD_KAFKA_CONSUMER, &conf, error) < 0 ||
        kafka_conf_set(conf, "group.id", group, error) < 0 ||
        kafka_conf_set(conf, "isolation.level", "read_uncommitted", error) < 0)
        return -error->number;
    return kafka_open(settings, RD_KAFKA_CONSUMER, TAKE_PTR(conf), &kafka->handle, error);
}

/* librdkafka reports the refusal on the consumer's queue, and lets the request itself time out. */
static bool is_group_forbidden(rd_kafka_t *consumer)
{
    bool is_forbidden = false;
    for (rd_kafka_message_t *event; (event = rd_kafka_consumer_poll(consumer, 0));
         rd_kafka_message_destroy(event))
        is_forbidden |= event->err == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    return is_forbidden;
}

static rd_kafka_resp_err_t request_commits(const struct sync_kafka *kafka, partition_list *list)
{
    double deadline = clock_monotonic_ms() + kafka->timeout_ms;
    for (int wait_ms = FIRST_TRY_MS;; wait_ms *= 2) {
        rd_kafka_resp_err_t failure = rd_kafka_committed(kafka->handle, list, wait_ms);
        if (failure && is_group_forbidden(kafka->handle))
            return RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
        for (int i = 0; i < list->cnt && !failure; i++)
            failure = list->elems[i].err;
        bool ran_out = failure == RD_KAFKA_RESP_ERR__TIMED_OUT || failure == RD_KAFKA_RESP_ERR__WAIT_COORD;
        if (!ran_out || clock_monotonic_ms() >= deadline)
            return failure;
    }
}

/* `commits` stays empty if this client may not see them, and is negative where a partition has none. */
static int read_commits(const struct sync_kafka *kafka, const char *topic, int count, json_t *commits,
                        struct error *error)
{
    if (count == 0)
        return 0;
    AUTO_PARTITIONS partition_list *list = rd_kafka_topic_partition_list_new(count);
    rd_kafka_topic_partition_list_add_range(list, topic, 0, count - 1);
    rd_kafka_resp_err_t failure = request_commits(kafka, list);
    if (failure == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED)
        return 0;
    if (failure)
        return error_set(error, EHOSTUNREACH, "cannot read the dispatchers' offsets of %s: %s", topic,
                         rd_kafka_err2str(failure));
    for (int i = 0; i < count; i++)
        if (json_array_append_new(commits,
                                  json_integer(rd_kafka_topic_partition_list_find(list, topic, i)->offset)))
            return error_no_memory(error);
    return 0;
}

int job_offsets_read(const struct sync_kafka *kafka, const char *topic, json_t *by_topic, struct error *error)
{
    /* The commits are read after the starts, so that they cover a job that was admitted and then deleted. */
    AUTO_JSON json_t *starts = NULL;
    AUTO_JSON json_t *ends = NULL;
    AUTO_JSON json_t *commits = json_array();
    if (sync_kafka_offsets(kafka, topic, RD_KAFKA_OFFSET_BEGINNING, &starts, error) < 0 ||
        read_commits(kafka, topic, (int)json_array_size(starts), commits, error) < 0 ||
        sync_kafka_offsets(kafka, topic, RD_KAFKA_OFFSET_END, &ends, error) < 0)
        return -error->number;
    json_t *offsets = json_pack("{sO sO sO}", "starts", starts, "commits", commits, "ends", ends);
    return json_object_set_new(by_topic, topic, offsets) < 0 ? error_no_memory(error) : 0;
}

bool job_offsets_lack_commits(json_t *by_topic)
{
    const char *topic;
    json_t *offsets;
    json_object_foreach (by_topic, topic, offsets)
        if (json_array_size(json_member(offsets, "commits")) <
            json_array_size(json_member(offsets, "starts")))
            return true;
    return false;
}

enum job_state job_offsets_state(const json_t *by_topic, const char *topic, int32_t partition, int64_t offset)
{
    const json_t *offsets = json_member(by_topic, topic), *ends = json_member(offsets, "ends");
    if (json_array_size(ends) == 0)
        return JOB_UNFINISHED; /* a broker that has just started may not know the topic yet */
    int64_t end = offset_in(ends, partition);
    if (offset >= end)
        return JOB_TOPIC_RECREATED;

    /* A job that a dispatcher had read still runs, and holds the commit back until it has its result. */
    int64_t commit = json_int64(json_array_get(json_member(offsets, "commits"), (size_t)partition), -1);
    if (commit > end || (commit >= 0 && commit <= offset))
        return JOB_UNFINISHED;
    if (offset < offset_in(json_member(offsets, "starts"), partition))
        return JOB_DELETED;
    return commit < 0 ? JOB_UNFINISHED : JOB_FINISHED;
}
