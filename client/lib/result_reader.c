#include "client/lib/result_reader.h"

#include "client/lib/survey.h"
#include "common/base/clock.h"
#include "common/protocol/topics.h"

#include <string.h>
#include <sys/param.h>

enum {
    PREFETCH_KIB = 16384,
    /* The first fetch may leave before every partition has joined it, and the others wait until it is back.
     */
    FETCH_WAIT_MS = 25,
    LINGER_BYTES = 256 * 1024, /* enough to be worth sending at once */
    RETRY_PAUSE_US = 20000,
};

struct followed_topic {
    char name[TOPIC_NAME_SIZE];
    rd_kafka_topic_t *handle; /* once it has a partition */
    int started;              /* partitions 0 to started - 1 are being read */
    int64_t *positions;       /* for each, the offset after the last record that was read */
};

struct result_reader {
    const struct settings *settings;
    rd_kafka_t *producer;
    struct monitor *monitor;
    int wake_fd;
    rd_kafka_t *consumer;
    rd_kafka_queue_t *queue;
    struct followed_topic topics[MAX_WATCHED_TOPICS]; /* numbered as in the monitor */
    size_t topic_count;
};

static int open_consumer(const struct result_reader *reader, rd_kafka_t **consumer, struct error *error)
{
    int64_t linger_ms = reader->settings->result_linger_ms;
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    if (kafka_conf_new(reader->settings, RD_KAFKA_CONSUMER, &conf, error) < 0 ||
        kafka_conf_set_number(conf, "queued.max.messages.kbytes", PREFETCH_KIB, error) < 0 ||
        kafka_conf_set_number(conf, "fetch.wait.max.ms", linger_ms ? linger_ms : FETCH_WAIT_MS, error) < 0 ||
        kafka_conf_set_number(conf, "fetch.min.bytes", linger_ms ? LINGER_BYTES : 1, error) < 0 ||
        kafka_open(reader->settings, RD_KAFKA_CONSUMER, TAKE_PTR(conf), consumer, error) < 0)
        return -error->number;
    return 0;
}

static void watch_consumer(struct result_reader *reader)
{
    /* Records join the errors on the main queue, so that one loop drains both. */
    reader->queue = rd_kafka_queue_get_main(reader->consumer);
    kafka_queue_notify(reader->queue, reader->wake_fd);
}

static void close_consumer(struct result_reader *reader)
{
    for (size_t i = 0; i < reader->topic_count; i++) {
        struct followed_topic *topic = &reader->topics[i];
        for (int partition = 0; partition < topic->started; partition++)
            rd_kafka_consume_stop(topic->handle, partition);
        topic->started = 0;
        if (topic->handle)
            rd_kafka_topic_destroy(TAKE_PTR(topic->handle));
    }
    if (reader->queue)
        rd_kafka_queue_destroy(TAKE_PTR(reader->queue));
    if (reader->consumer)
        rd_kafka_destroy(TAKE_PTR(reader->consumer));
}

int result_reader_new(const struct settings *settings, rd_kafka_t *producer, struct monitor *monitor,
                      const struct doorbell *doorbell, struct result_reader **reader, struct error *error)
{
    struct result_reader *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory(error);
    made->settings = settings;
    made->producer = producer;
    made->monitor = monitor;
    made->wake_fd = doorbell->event_fd;
    int status = open_consumer(made, &made->consumer, error);
    if (status < 0) {
        result_reader_destroy(made);
        return status;
    }
    watch_consumer(made);
    *reader = made;
    return 0;
}

void result_reader_destroy(struct result_reader *reader)
{
    if (!reader)
        return;
    close_consumer(reader);
    for (size_t i = 0; i < reader->topic_count; i++)
        free(reader->topics[i].positions);
    free(reader);
}

static int start_next_partition(struct result_reader *reader, struct followed_topic *topic, int64_t offset,
                                struct error *error)
{
    int64_t *more = reallocarray(topic->positions, (size_t)topic->started + 1, sizeof *more);
    if (!more)
        return error_no_memory(error);
    topic->positions = more;
    more[topic->started] = MAX(offset, 0);
    if (!topic->handle)
        topic->handle = rd_kafka_topic_new(reader->consumer, topic->name, NULL);
    if (!topic->handle ||
        rd_kafka_consume_start_queue(topic->handle, topic->started, offset, reader->queue) < 0)
        return error_set(error, EIO, "cannot read %s: %s", topic->name,
                         rd_kafka_err2str(rd_kafka_last_error()));
    topic->started++;
    return 0;
}

static rd_kafka_resp_err_t ask_for_ends(rd_kafka_t *kafka, rd_kafka_topic_partition_list_t *ends,
                                        int timeout_ms)
{
    /* As a time, OFFSET_END means "the latest", and all of a broker's partitions share one request. */
    for (int i = 0; i < ends->cnt; i++)
        ends->elems[i].offset = RD_KAFKA_OFFSET_END;
    rd_kafka_resp_err_t failure = rd_kafka_offsets_for_times(kafka, ends, timeout_ms);
    for (int i = 0; i < ends->cnt && !failure; i++)
        failure = ends->elems[i].err          ? ends->elems[i].err
                  : ends->elems[i].offset < 0 ? RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE
                                              : RD_KAFKA_RESP_ERR_NO_ERROR;
    return failure;
}

static int cannot_follow(const struct result_reader *reader, const char *name, rd_kafka_resp_err_t failure,
                         struct error *error)
{
    return error_set(error, failure == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? EACCES : EHOSTUNREACH,
                     "cannot read %s from Kafka at %s: %s", name, reader->settings->kafka,
                     rd_kafka_err2str(failure));
}

/*
 * The ends are looked up here and now. Left to itself, librdkafka would look them up some time after the job
 * is sent, and a quick result would be missed.
 */
static int start_at_ends(struct result_reader *reader, size_t first, double deadline, struct error *error)
{
    CLEANUP(rd_kafka_topic_partition_list_destroy_at)
    rd_kafka_topic_partition_list_t *ends = rd_kafka_topic_partition_list_new(0);
    for (size_t i = first; i < reader->topic_count; i++)
        rd_kafka_topic_partition_list_add_range(ends, reader->topics[i].name, 0,
                                                monitor_partition_count(reader->monitor, i) - 1);
    if (ends->cnt == 0)
        return 0;

    /* A partition that was just made refuses for a moment. */
    rd_kafka_resp_err_t failure = RD_KAFKA_RESP_ERR__TIMED_OUT;
    for (int left_ms; (left_ms = (int)(deadline - clock_monotonic_ms())) > 0; usleep(RETRY_PAUSE_US)) {
        failure = ask_for_ends(reader->producer, ends, left_ms);
        if (!failure || failure == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            break;
    }
    if (failure)
        return cannot_follow(reader, reader->topics[first].name, failure, error);

    int status = 0;
    for (struct followed_topic *topic = reader->topics + first; topic < reader->topics + reader->topic_count;
         topic++)
        for (const rd_kafka_topic_partition_t *end;
             status == 0 && (end = rd_kafka_topic_partition_list_find(ends, topic->name, topic->started));)
            status = start_next_partition(reader, topic, end->offset, error);
    return status;
}

int result_reader_start(struct result_reader *reader, const struct known_topic *topics, size_t count,
                        int timeout_ms, struct error *error)
{
    for (const struct known_topic *topic = topics; topic < topics + count; topic++) {
        rd_kafka_resp_err_t failure =
            monitor_add_known_topic(reader->monitor, topic->name, topic->partition_count);
        if (failure)
            return cannot_follow(reader, topic->name, failure, error);
        snprintf(reader->topics[reader->topic_count++].name, TOPIC_NAME_SIZE, "%s", topic->name);
    }
    return start_at_ends(reader, 0, clock_monotonic_ms() + timeout_ms, error);
}

int result_reader_follow(struct result_reader *reader, const char *name, int timeout_ms, struct error *error)
{
    for (size_t i = 0; i < reader->topic_count; i++)
        if (strcmp(reader->topics[i].name, name) == 0)
            return 0;
    if (reader->topic_count == MAX_WATCHED_TOPICS)
        return error_set(error, EMFILE, "one client reads at most %d result topics", MAX_WATCHED_TOPICS);

    double deadline = clock_monotonic_ms() + timeout_ms;
    rd_kafka_resp_err_t failure = monitor_add_topic(reader->monitor, name, timeout_ms);
    if (failure)
        return cannot_follow(reader, name, failure, error);

    /* Should the ends stay unknown, the topic is read from its start, as an added partition is. */
    size_t index = reader->topic_count++;
    snprintf(reader->topics[index].name, TOPIC_NAME_SIZE, "%s", name);
    return start_at_ends(reader, index, deadline, error);
}

/* A partition that is new may have had a result before anyone noticed it. */
static int start_added_partitions(struct result_reader *reader, struct error *error)
{
    int status = 0;
    for (size_t i = 0; i < reader->topic_count; i++)
        while (status == 0 && reader->topics[i].started < monitor_partition_count(reader->monitor, i))
            status = start_next_partition(reader, &reader->topics[i], RD_KAFKA_OFFSET_BEGINNING, error);
    return status;
}

static void note_position(const struct result_reader *reader, const rd_kafka_message_t *record)
{
    for (const struct followed_topic *topic = reader->topics; topic < reader->topics + reader->topic_count;
         topic++)
        if (topic->handle == record->rkt && record->partition < topic->started) {
            topic->positions[record->partition] = record->offset + 1;
            return;
        }
}

int result_reader_next(struct result_reader *reader, rd_kafka_message_t **record, struct error *error)
{
    int status = start_added_partitions(reader, error);
    for (rd_kafka_message_t *next; status == 0 && (next = rd_kafka_consume_queue(reader->queue, 0));) {
        if (!next->err) {
            note_position(reader, next);
            *record = next;
            return 1;
        }
        /* librdkafka recovers from the other errors by itself, and the monitor notices if it does not. */
        if (next->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            status = cannot_follow(reader, next->rkt ? rd_kafka_topic_name(next->rkt) : "results", next->err,
                                   error);
        rd_kafka_message_destroy(next);
    }
    return status;
}

json_t *result_reader_list_topics(const struct result_reader *reader)
{
    AUTO_JSON json_t *topics = json_object();
    for (size_t i = 0; i < reader->topic_count; i++)
        if (json_object_set_new(topics, reader->topics[i].name, json_object()) < 0)
            return NULL;
    return TAKE_PTR(topics);
}

int64_t result_reader_count_unread(const struct result_reader *reader, const json_t *offsets_by_topic)
{
    int64_t unread = 0;
    for (const struct followed_topic *topic = reader->topics; topic < reader->topics + reader->topic_count;
         topic++) {
        const json_t *offsets = json_member(offsets_by_topic, topic->name);
        const json_t *ends = json_member(offsets, "ends");
        for (int32_t i = 0; (size_t)i < json_array_size(ends); i++) {
            int64_t position = i < topic->started ? topic->positions[i] : 0;
            int64_t start = offset_in(json_member(offsets, "starts"), i);
            unread += MAX(offset_in(ends, i) - MAX(position, start), 0);
        }
    }
    return unread;
}

int result_reader_rewind(struct result_reader *reader, const json_t *offsets_by_topic, struct error *error)
{
    rd_kafka_t *consumer = NULL;
    if (open_consumer(reader, &consumer, error) < 0)
        return -error->number;
    int counts[MAX_WATCHED_TOPICS] = {0};
    for (size_t i = 0; i < reader->topic_count; i++)
        counts[i] = reader->topics[i].started;
    close_consumer(reader);
    reader->consumer = consumer;
    watch_consumer(reader);

    int status = 0;
    for (size_t i = 0; i < reader->topic_count; i++) {
        struct followed_topic *topic = &reader->topics[i];
        const json_t *since = json_member(json_member(offsets_by_topic, topic->name), "since");
        AUTO_FREE int64_t *positions = TAKE_PTR(topic->positions);
        for (int32_t partition = 0; status == 0 && partition < counts[i]; partition++) {
            int64_t offset =
                since ? MIN(positions[partition], offset_in(since, partition)) : positions[partition];
            status = start_next_partition(reader, topic, offset, error);
        }
    }
    return status;
}
