#include "client/lib/transport/result_reader.h"

#include "client/lib/kafka/sync_kafka.h"
#include "client/lib/transport/inbox_choice.h"
#include "common/base/clock.h"

#include <sys/param.h>

enum {
    PREFETCH_KIB = 16384,
    FETCH_WAIT_MS = 25,        /* partitions that miss the first fetch wait until it returns */
    LINGER_BYTES = 256 * 1024, /* enough to be worth sending at once */
    INBOX_TOPIC = 0,           /* indexes of the consumer's topics */
    FIRST_WATCHED_TOPIC = 1,   /* NS.results */
    INBOX_TRY_MS = 1000,
    /* Each inbox that fails delays a result, so the pause before the next try grows. */
    FIRST_INBOX_PAUSE_MS = 2000,
    INBOX_PAUSE_GROWTH = 4,
    MAX_INBOX_PAUSE_MS = 3600 * 1000,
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

/* Counts the partitions that should be read, of a topic of the watch. */
static int count_wanted_partitions(const struct result_reader *reader, size_t index)
{
    return reader->consumer.topics[index]->is_partial
               ? 0
               : topic_watch_partition_count(reader->watch, index - FIRST_WATCHED_TOPIC);
}

/* librdkafka would look up the ends some time after the job is sent, and so miss a quick result. */
static int start_at_ends(struct result_reader *reader, partition_list *ends, double deadline,
                         struct error *error)
{
    if (ends->cnt == 0)
        return 0;

    rd_kafka_resp_err_t failure = RD_KAFKA_RESP_ERR__TIMED_OUT;
    for (int left_ms; (left_ms = (int)(deadline - clock_monotonic_ms())) > 0; usleep(RETRY_PAUSE_US)) {
        failure = request_offsets(reader->producer, ends, RD_KAFKA_OFFSET_END, left_ms);
        if (!failure || failure == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            break;
    }
    if (failure)
        return cannot_follow(reader, ends->elems[0].topic, failure, error);

    for (int i = 0; i < ends->cnt; i++) {
        const rd_kafka_topic_partition_t *end = &ends->elems[i];
        struct consumed_topic *topic = consumer_find_topic(&reader->consumer, end->topic);
        if (consumer_add_partition(&reader->consumer, topic, end->partition, end->offset, error) < 0)
            return -error->number;
    }
    return 0;
}

/* Starts the topics from the index `first` on, and an inbox unless that is NO_INBOX, in one round trip. */
static int start_topics(struct result_reader *reader, size_t first, int32_t inbox, double deadline,
                        struct error *error)
{
    const struct topic_consumer *consumer = &reader->consumer;
    AUTO_PARTITIONS partition_list *ends = rd_kafka_topic_partition_list_new(0);
    if (inbox != NO_INBOX)
        rd_kafka_topic_partition_list_add(ends, consumer->topics[INBOX_TOPIC]->name, inbox);
    for (size_t i = first; i < consumer->topic_count; i++)
        rd_kafka_topic_partition_list_add_range(ends, consumer->topics[i]->name, 0,
                                                count_wanted_partitions(reader, i) - 1);
    return start_at_ends(reader, ends, deadline, error);
}

static double deadline_from_now(const struct result_reader *reader)
{
    return clock_monotonic_ms() + (double)reader->settings->connect_timeout_ms;
}

/* The watch also has a topic that the inbox stands for, whose partitions are read only without the inbox. */
static int add_topic(struct result_reader *reader, const char *name, int partition_count, bool is_in_inbox,
                     struct error *error)
{
    struct topic_consumer *consumer = &reader->consumer;
    struct consumed_topic *topic = consumer_add_topic(consumer, name);
    if (!topic)
        return error_no_memory(error);
    topic->is_partial = is_in_inbox;
    rd_kafka_resp_err_t failure =
        topic_watch_add(reader->watch, name, partition_count, (int)reader->settings->connect_timeout_ms);
    if (!failure)
        return 0;
    free(consumer->topics[--consumer->topic_count]);
    return cannot_follow(reader, name, failure, error);
}

static void go_without_inbox(struct result_reader *reader, bool has_failed)
{
    if (has_failed)
        reader->inbox_pause_ms = MIN(INBOX_PAUSE_GROWTH * reader->inbox_pause_ms, MAX_INBOX_PAUSE_MS);
    reader->inbox = NO_INBOX;
    reader->must_leave_inbox = false;
    reader->inbox_retry_ms = clock_monotonic_ms() + reader->inbox_pause_ms;
    if (reader->events == READS_OWN_EVENTS)
        reader->events = READS_ALL_EVENTS;
}

int result_reader_start(struct result_reader *reader, const struct topic_names *topics,
                        const int partition_counts[TOPIC_COUNT], double deadline, struct error *error)
{
    if (open_consumer(reader, error) < 0)
        return -error->number;
    struct consumed_topic *inboxes = consumer_add_topic(&reader->consumer, topics->inboxes);
    if (!inboxes)
        return error_no_memory(error);
    inboxes->is_partial = true;
    rd_kafka_resp_err_t failure = inbox_choose(reader->producer, topics->inboxes,
                                               (int)reader->settings->connect_timeout_ms, &reader->inbox);
    if (failure)
        return cannot_follow(reader, topics->inboxes, failure, error);

    bool has_inbox = reader->inbox != NO_INBOX;
    reader->inbox_pause_ms = FIRST_INBOX_PAUSE_MS;
    if (!has_inbox)
        go_without_inbox(reader, false);
    int status =
        add_topic(reader, topics->of[TOPIC_RESULTS], partition_counts[TOPIC_RESULTS], has_inbox, error);
    if (status == 0 && reader->events != READS_NO_EVENTS)
        status = add_topic(reader, topics->of[TOPIC_EVENTS], partition_counts[TOPIC_EVENTS],
                           reader->events == READS_OWN_EVENTS, error);
    return status < 0 ? status : start_topics(reader, FIRST_WATCHED_TOPIC, reader->inbox, deadline, error);
}

int result_reader_follow(struct result_reader *reader, const char *name, struct error *error)
{
    size_t index = reader->consumer.topic_count;
    if (consumer_find_topic(&reader->consumer, name))
        return 0;
    if (index == FIRST_WATCHED_TOPIC + MAX_WATCHED_TOPICS)
        return error_set(error, EMFILE, "one client reads at most %d result topics", MAX_WATCHED_TOPICS);

    /* If the ends stay unknown, the topic is read from its start, as an added partition is. */
    double deadline = deadline_from_now(reader);
    int status = add_topic(reader, name, -1, false, error);
    return status < 0 ? status : start_topics(reader, index, NO_INBOX, deadline, error);
}

int result_reader_follow_inbox(struct result_reader *reader, int32_t partition, struct error *error)
{
    const struct topic_consumer *consumer = &reader->consumer;
    if (reader->inbox == NO_INBOX || consumer_reads_partition(consumer->topics[INBOX_TOPIC], partition))
        return 0;
    return start_topics(reader, consumer->topic_count, partition, deadline_from_now(reader), error);
}

void result_reader_distrust_inbox(struct result_reader *reader)
{
    reader->must_leave_inbox = reader->inbox != NO_INBOX;
}

/* A new handle has no stale metadata of a re-created topic. */
static int start_since(struct result_reader *reader, struct consumed_topic *topic, int64_t since_ms,
                       struct error *error)
{
    CLEANUP(sync_kafka_close) struct sync_kafka kafka = {0};
    AUTO_JSON json_t *starts = NULL;
    if (sync_kafka_open(&kafka, reader->settings, error) < 0 ||
        sync_kafka_offsets(&kafka, topic->name, since_ms, &starts, error) < 0)
        return -error->number;
    for (int32_t i = topic->partition_count; (size_t)i < json_array_size(starts); i++)
        if (consumer_add_partition(&reader->consumer, topic, i, offset_in(starts, i), error) < 0)
            return -error->number;
    topic->is_partial = false;
    return 0;
}

int result_reader_leave_inbox(struct result_reader *reader, int64_t since_ms, struct error *error)
{
    const struct topic_consumer *consumer = &reader->consumer;
    for (size_t i = FIRST_WATCHED_TOPIC; i < consumer->topic_count; i++)
        if (consumer->topics[i]->is_partial && start_since(reader, consumer->topics[i], since_ms, error) < 0)
            return -error->number;
    consumer_drop_partitions(consumer->topics[INBOX_TOPIC]);
    go_without_inbox(reader, true);
    return 0;
}

/* After a failure, the reader goes on with NS.results. */
void result_reader_try_inbox(struct result_reader *reader)
{
    if (reader->inbox != NO_INBOX || clock_monotonic_ms() < reader->inbox_retry_ms)
        return;
    const struct topic_consumer *consumer = &reader->consumer;
    int32_t inbox = NO_INBOX;
    struct error ignored;
    bool has_failed =
        inbox_choose(reader->producer, consumer->topics[INBOX_TOPIC]->name, INBOX_TRY_MS, &inbox) ||
        start_topics(reader, consumer->topic_count, inbox, clock_monotonic_ms() + INBOX_TRY_MS, &ignored) < 0;
    if (has_failed || inbox == NO_INBOX) {
        go_without_inbox(reader, has_failed);
        return;
    }
    reader->inbox = inbox;
    consumer->topics[FIRST_WATCHED_TOPIC]->is_partial = true;
    consumer_drop_partitions(consumer->topics[FIRST_WATCHED_TOPIC]);
}

bool result_reader_inbox_has_moved(const struct result_reader *reader, const json_t *offsets_by_topic,
                                   int64_t asked_wall_ms)
{
    const struct consumed_topic *topic = reader->consumer.topics[INBOX_TOPIC];
    const json_t *offsets = json_member(offsets_by_topic, topic->name);
    bool may_be_past_end = reader->heard_wall_ms >= asked_wall_ms;
    for (int32_t i = 0; i < topic->partition_count; i++) {
        int64_t next = topic->partitions[i].next;
        if (consumer_reads_partition(topic, i) &&
            (next < offset_in(json_member(offsets, "starts"), i) ||
             (next > offset_in(json_member(offsets, "ends"), i) && !may_be_past_end)))
            return true;
    }
    return false;
}

/* The offsets alone would mislead a client whose clock is ahead of the cluster's. */
bool result_reader_inbox_is_silent(const struct result_reader *reader, const json_t *offsets_by_topic,
                                   int64_t since_ms)
{
    const struct consumed_topic *topic = reader->consumer.topics[INBOX_TOPIC];
    const json_t *offsets = json_member(offsets_by_topic, topic->name);
    for (int32_t i = 0; i < topic->partition_count; i++)
        if (consumer_reads_partition(topic, i) &&
            offset_in(json_member(offsets, "since"), i) < offset_in(json_member(offsets, "ends"), i))
            return false;
    return reader->heard_wall_ms < since_ms;
}

/* A new partition is read from its start, because a result may have reached it before the watch did. */
static int start_added_partitions(struct result_reader *reader, struct error *error)
{
    struct topic_consumer *consumer = &reader->consumer;
    int status = 0;
    for (size_t i = FIRST_WATCHED_TOPIC; i < consumer->topic_count; i++) {
        struct consumed_topic *topic = consumer->topics[i];
        while (status == 0 && topic->partition_count < count_wanted_partitions(reader, i))
            status = consumer_add_partition(consumer, topic, topic->partition_count,
                                            RD_KAFKA_OFFSET_BEGINNING, error);
    }
    return status;
}

/* An inbox's offsets have no gaps, unless Kafka has deleted unread records or the topic was re-created. */
static void note_inbox_record(struct result_reader *reader, bool is_next)
{
    reader->heard_wall_ms = clock_wall_ms();
    if (!is_next)
        result_reader_distrust_inbox(reader);
}

static void move_past(struct result_reader *reader, const rd_kafka_message_t *record)
{
    const struct topic_consumer *consumer = &reader->consumer;
    for (size_t i = 0; i < consumer->topic_count; i++) {
        const struct consumed_topic *topic = consumer->topics[i];
        if (topic->handle == record->rkt && record->partition < topic->partition_count) {
            int64_t next = TAKE_AND_LEAVE(topic->partitions[record->partition].next, record->offset + 1);
            if (i == INBOX_TOPIC)
                note_inbox_record(reader, record->offset == next);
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
            move_past(reader, next);
            *record = next;
            return 1;
        }
        /* librdkafka recovers from the other errors by itself, and the watch notices if it does not. */
        if (next->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
            const char *name = next->rkt ? rd_kafka_topic_name(next->rkt) : "results";
            if (strcmp(name, reader->consumer.topics[INBOX_TOPIC]->name) == 0)
                result_reader_distrust_inbox(reader);
            else
                status = cannot_follow(reader, name, next->err, error);
        }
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
            if (topic->is_partial && !consumer_reads_partition(topic, i))
                continue;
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
