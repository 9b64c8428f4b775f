#include "client/lib/transport/result_reader.h"

#include "client/lib/kafka/sync_kafka.h"
#include "common/base/clock.h"

#include <sys/param.h>

enum {
    PREFETCH_KIB = 16384,
    FETCH_WAIT_MS = 25,        /* partitions that miss the first fetch wait until it returns */
    LINGER_BYTES = 256 * 1024, /* enough to be worth sending at once */
};

static int open_consumer(struct result_reader *reader, struct error *error)
{
    int64_t linger_ms = reader->settings->result_linger_ms;
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    if (kafka_conf_new(reader->settings, RD_KAFKA_CONSUMER, &conf, error) < 0 ||
        kafka_conf_set_number(conf, "queued.max.messages.kbytes", PREFETCH_KIB, error) < 0 ||
        kafka_conf_set_number(conf, "fetch.wait.max.ms", linger_ms ? linger_ms : FETCH_WAIT_MS, error) < 0 ||
        kafka_conf_set_number(conf, "fetch.min.bytes", linger_ms ? LINGER_BYTES : 1, error) < 0)
        return -error->number;
    return consumer_connect(&reader->consumer, reader->settings, TAKE_PTR(conf), reader->event_fd, error);
}

static int cannot_follow(const struct result_reader *reader, const char *name, rd_kafka_resp_err_t failure,
                         struct error *error)
{
    return error_set(error, failure == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? EACCES : EHOSTUNREACH,
                     "cannot read %s from Kafka at %s: %s", name, reader->settings->kafka,
                     rd_kafka_err2str(failure));
}

/* librdkafka would look up the ends some time after the job is sent, and so miss a quick result. */
static int start_at_ends(struct result_reader *reader, size_t first, double deadline, struct error *error)
{
    struct topic_consumer *consumer = &reader->consumer;
    AUTO_PARTITIONS partition_list *ends = rd_kafka_topic_partition_list_new(0);
    for (size_t i = first; i < consumer->topic_count; i++)
        rd_kafka_topic_partition_list_add_range(ends, consumer->topics[i]->name, 0,
                                                topic_watch_partition_count(reader->watch, i) - 1);
    if (ends->cnt == 0)
        return 0;

    rd_kafka_resp_err_t failure = RD_KAFKA_RESP_ERR__TIMED_OUT;
    for (int left_ms; (left_ms = (int)(deadline - clock_monotonic_ms())) > 0; usleep(RETRY_PAUSE_US)) {
        failure = request_offsets(reader->producer, ends, RD_KAFKA_OFFSET_END, left_ms);
        if (!failure || failure == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            break;
    }
    if (failure)
        return cannot_follow(reader, consumer->topics[first]->name, failure, error);

    for (size_t i = first; i < consumer->topic_count; i++) {
        struct consumed_topic *topic = consumer->topics[i];
        const rd_kafka_topic_partition_t *end;
        while ((end = rd_kafka_topic_partition_list_find(ends, topic->name, topic->partition_count)))
            if (consumer_add_partition(consumer, topic, end->offset, error) < 0)
                return -error->number;
    }
    return 0;
}

static int add_topic(struct result_reader *reader, const char *name, int partition_count, struct error *error)
{
    struct topic_consumer *consumer = &reader->consumer;
    if (!consumer_add_topic(consumer, name))
        return error_no_memory(error);
    rd_kafka_resp_err_t failure =
        topic_watch_add(reader->watch, name, partition_count, (int)reader->settings->connect_timeout_ms);
    if (!failure)
        return 0;
    free(consumer->topics[--consumer->topic_count]);
    return cannot_follow(reader, name, failure, error);
}

int result_reader_start(struct result_reader *reader, const struct topic_names *topics,
                        const int partition_counts[TOPIC_COUNT], enum topic last, double deadline,
                        struct error *error)
{
    int status = open_consumer(reader, error);
    for (enum topic topic = TOPIC_RESULTS; status == 0 && topic <= last; topic++)
        status = add_topic(reader, topics->of[topic], partition_counts[topic], error);
    return status < 0 ? status : start_at_ends(reader, 0, deadline, error);
}

int result_reader_follow(struct result_reader *reader, const char *name, struct error *error)
{
    size_t index = reader->consumer.topic_count;
    if (consumer_find_topic(&reader->consumer, name))
        return 0;
    if (index == MAX_WATCHED_TOPICS)
        return error_set(error, EMFILE, "one client reads at most %d result topics", MAX_WATCHED_TOPICS);

    /* If the ends stay unknown, the topic is read from its start, as an added partition is. */
    double deadline = clock_monotonic_ms() + (double)reader->settings->connect_timeout_ms;
    int status = add_topic(reader, name, -1, error);
    return status < 0 ? status : start_at_ends(reader, index, deadline, error);
}

/* A new partition is read from its start, because a result may have reached it before the watch did. */
static int start_added_partitions(struct result_reader *reader, struct error *error)
{
    struct topic_consumer *consumer = &reader->consumer;
    int status = 0;
    for (size_t i = 0; i < consumer->topic_count; i++)
        while (status == 0 &&
               consumer->topics[i]->partition_count < topic_watch_partition_count(reader->watch, i))
            status = consumer_add_partition(consumer, consumer->topics[i], RD_KAFKA_OFFSET_BEGINNING, error);
    return status;
}

static void move_past(const struct topic_consumer *consumer, const rd_kafka_message_t *record)
{
    for (size_t i = 0; i < consumer->topic_count; i++) {
        const struct consumed_topic *topic = consumer->topics[i];
        if (topic->handle == record->rkt && record->partition < topic->partition_count) {
            topic->partitions[record->partition].next = record->offset + 1;
            return;
        }
    }
}

int result_reader_next(struct result_reader *reader, rd_kafka_message_t **record, struct error *error)
{
    int status = start_added_partitions(reader, error);
    for (rd_kafka_message_t *next;
         status == 0 && (next = rd_kafka_consume_queue(reader->consumer.queue, 0));) {
        if (!next->err) {
            move_past(&reader->consumer, next);
            *record = next;
            return 1;
        }
        /* librdkafka recovers from the other errors by itself, and the watch notices if it does not. */
        if (next->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            status = cannot_follow(reader, next->rkt ? rd_kafka_topic_name(next->rkt) : "results", next->err,
                                   error);
        rd_kafka_message_destroy(next);
    }
    return status;
}

int64_t result_reader_count_unread(const struct result_reader *reader, const json_t *offsets_by_topic)
{
    int64_t unread = 0;
    for (size_t index = 0; index < reader->consumer.topic_count; index++) {
        const struct consumed_topic *topic = reader->consumer.topics[index];
        const json_t *offsets = json_member(offsets_by_topic, topic->name);
        const json_t *ends = json_member(offsets, "ends");
        for (int32_t i = 0; (size_t)i < json_array_size(ends); i++) {
            int64_t next = i < topic->partition_count ? topic->partitions[i].next : 0;
            int64_t start = offset_in(json_member(offsets, "starts"), i);
            unread += MAX(offset_in(ends, i) - MAX(next, start), 0);
        }
    }
    return unread;
}

int result_reader_rewind(struct result_reader *reader, const json_t *offsets_by_topic, struct error *error)
{
    for (size_t index = 0; index < reader->consumer.topic_count; index++) {
        const struct consumed_topic *topic = reader->consumer.topics[index];
        const json_t *since = json_member(json_member(offsets_by_topic, topic->name), "since");
        for (int32_t i = 0; since && i < topic->partition_count; i++)
            topic->partitions[i].next = MIN(topic->partitions[i].next, offset_in(since, i));
    }
    return open_consumer(reader, error);
}
