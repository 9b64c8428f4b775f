#include "common/member/producer.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/log/log.h"
#include "common/loop/offload.h"

#include <string.h>
#include <sys/param.h>
#include <syslog.h>

enum {
    MAX_TOPICS = 512,
    SHORTEST_STALL_MS = 5000, /* longer than a missing reply topic is waited for */
    UNBATCHED_MS = 10000,     /* how long a topic that has refused a batch gets its records one by one */
};

struct used_topic {
    struct map_entry entry;
    char name[TOPIC_NAME_SIZE];
    double unbatched_until_ms;
};

struct producer {
    const struct settings *settings;
    rd_kafka_t *handle;
    rd_kafka_t *unbatched; /* sends each record alone; opened when a batch is first refused */
    struct map used_topics;
    struct trigger *reports;
    TAILQ_HEAD(, delivery) under_way;
    double moved_ms; /* when the oldest of those became so, or its wait was forgiven */
};

/* An unreachable broker is reported once by the probe, not at each attempt to connect. The operator's
 * properties go to producers and consumers alike, which is no cause for a warning either. */
static void on_log(UNUSED const rd_kafka_t *kafka, int level, const char *facility, const char *message)
{
    bool matters = level <= LOG_WARNING && strcmp(facility, "FAIL") != 0 && strcmp(facility, "ERROR") != 0 &&
                   strcmp(facility, "CONFWARN") != 0;
    log_write(matters ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG, "librdkafka: %s", message);
}

int broker_conf_new(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t **conf,
                    struct error *error)
{
    if (kafka_conf_new(settings, type, conf, error) < 0)
        return -error->number;
    rd_kafka_conf_set_log_cb(*conf, on_log);
    return 0;
}

static void report(struct producer *producer, struct delivery *delivery, rd_kafka_resp_err_t failure)
{
    if (delivery == TAILQ_FIRST(&producer->under_way))
        producer->moved_ms = clock_monotonic_ms();
    TAILQ_REMOVE(&producer->under_way, delivery, link);
    delivery->report(delivery, failure);
}

static struct used_topic *note_use(struct producer *producer, const char *topic)
{
    struct used_topic *used = map_find(&producer->used_topics, topic);
    if (!used) {
        used = NEW(struct used_topic);
        snprintf(used->name, sizeof used->name, "%s", topic);
        alloc_require(map_insert(&producer->used_topics, &used->entry, used->name, used));
    }
    return used;
}

/* Takes `headers`. */
static rd_kafka_resp_err_t enqueue(rd_kafka_t *handle, const struct outgoing *record,
                                   rd_kafka_headers_t *headers, int64_t timestamp, struct delivery *delivery)
{
    rd_kafka_resp_err_t failure = rd_kafka_producev(
        handle, RD_KAFKA_V_TOPIC(record->topic), RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
        RD_KAFKA_V_MSGFLAGS(record->is_copied ? RD_KAFKA_MSG_F_COPY : 0), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_TIMESTAMP(timestamp), RD_KAFKA_V_OPAQUE(delivery), RD_KAFKA_V_END);
    if (failure)
        rd_kafka_headers_destroy(headers);
    return failure;
}

static int open_handle(struct producer *producer, bool batches, rd_kafka_t **handle, struct error *error);

static rd_kafka_resp_err_t send_again_alone(struct producer *producer, const rd_kafka_message_t *message)
{
    struct error error;
    if (!producer->unbatched && open_handle(producer, false, &producer->unbatched, &error) < 0) {
        log_warning("%s", error.message);
        return RD_KAFKA_RESP_ERR__QUEUE_FULL; /* which tells the sender to try again later */
    }
    struct outgoing record = {
        .topic = rd_kafka_topic_name(message->rkt),
        .key = {message->key, message->key_len},
        .value = {message->payload, message->len},
        .is_copied = true,
    };
    note_use(producer, record.topic)->unbatched_until_ms = clock_monotonic_ms() + UNBATCHED_MS;
    rd_kafka_headers_t *headers;
    bool has_headers = !rd_kafka_message_headers(message, &headers);
    return enqueue(producer->unbatched, &record,
                   has_headers ? rd_kafka_headers_copy(headers) : rd_kafka_headers_new(0),
                   rd_kafka_message_timestamp(message, NULL), message->_private);
}

/* Kafka takes or refuses a batch as a whole, so these say nothing of a record that was not sent alone. */
static bool may_be_refusal_of_batch(rd_kafka_resp_err_t failure)
{
    return failure == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
           failure == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE || failure == RD_KAFKA_RESP_ERR_INVALID_RECORD;
}

static void on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *context)
{
    struct producer *producer = context;
    rd_kafka_resp_err_t failure = message->err;
    if (kafka == producer->handle && may_be_refusal_of_batch(failure)) {
        failure = send_again_alone(producer, message);
        if (!failure)
            return;
    }
    report(producer, message->_private, failure);
}

static void serve_reports(void *context)
{
    struct producer *producer = context;
    while (producer->handle && rd_kafka_poll(producer->handle, 0) > 0)
        ;
    while (producer->unbatched && rd_kafka_poll(producer->unbatched, 0) > 0)
        ;
}

static int open_handle(struct producer *producer, bool batches, rd_kafka_t **handle, struct error *error)
{
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    /* The handle also asks where partitions end, and by default they end at anyone's open transaction. */
    if (broker_conf_new(producer->settings, RD_KAFKA_PRODUCER, &conf, error) < 0 ||
        kafka_conf_set(conf, "isolation.level", "read_uncommitted", error) < 0 ||
        (!batches && kafka_conf_set(conf, "batch.num.messages", "1", error) < 0))
        return -error->number;
    rd_kafka_conf_set_opaque(conf, producer);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    if (kafka_open(producer->settings, RD_KAFKA_PRODUCER, TAKE_PTR(conf), handle, error) < 0)
        return -error->number;
    rd_kafka_queue_t *reports = rd_kafka_queue_get_main(*handle);
    kafka_queue_notify(reports, trigger_fd(producer->reports));
    rd_kafka_queue_destroy(reports);
    return 0;
}

static void destroy_handle(void *handle)
{
    rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

bool broker_destroy_handle(rd_kafka_t *handle, int64_t patience_ms)
{
    return offload_wait_for(destroy_handle, handle, patience_ms);
}

static void close_handle(struct producer *producer, rd_kafka_t **handle)
{
    if (!*handle)
        return;
    rd_kafka_purge(*handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    serve_reports(producer);
    rd_kafka_queue_t *reports = rd_kafka_queue_get_main(*handle);
    rd_kafka_queue_io_event_enable(reports, -1, NULL, 0);
    rd_kafka_queue_destroy(reports);
    if (!broker_destroy_handle(TAKE_PTR(*handle), KAFKA_CLOSE_PATIENCE_MS))
        log_warning("the Kafka producer does not close; leaving it");
}

static void close_handles(struct producer *producer)
{
    close_handle(producer, &producer->handle);
    close_handle(producer, &producer->unbatched);
    while (!TAILQ_EMPTY(&producer->under_way)) /* whatever the purge has missed */
        report(producer, TAILQ_FIRST(&producer->under_way), RD_KAFKA_RESP_ERR__PURGE_QUEUE);
    for (struct used_topic *topic; (topic = map_any(&producer->used_topics)); free(topic))
        map_remove(&producer->used_topics, &topic->entry);
}

void producer_forgive_wait(struct producer *producer)
{
    producer->moved_ms = clock_monotonic_ms();
}

bool producer_is_stalled(const struct producer *producer)
{
    double patience_ms = (double)MAX(producer->settings->lease_ms, SHORTEST_STALL_MS);
    return !TAILQ_EMPTY(&producer->under_way) && clock_monotonic_ms() - producer->moved_ms > patience_ms;
}

/*
 * An idempotent producer that has lost track of its sequence refuses everything from then on, or silently
 * sends one partition nothing more. And librdkafka keeps some 50 KB for each topic that it ever saw, while
 * jobs may name any number: a quiet moment is best for that, since records under way are sent again.
 */
void producer_renew_if_worn(struct producer *producer)
{
    bool stalled = producer_is_stalled(producer);
    char reason[256];
    snprintf(reason, sizeof reason, stalled ? "a record is stuck in it" : "it has seen many reply topics");
    size_t most = rd_kafka_outq_len(producer->handle) == 0 ? MAX_TOPICS : 2 * (size_t)MAX_TOPICS;
    bool is_worn =
        stalled || rd_kafka_fatal_error(producer->handle, reason, sizeof reason) ||
        (producer->unbatched && rd_kafka_fatal_error(producer->unbatched, reason, sizeof reason)) ||
        producer->used_topics.count > most;
    rd_kafka_t *fresh = NULL;
    struct error error;
    if (!is_worn || open_handle(producer, true, &fresh, &error) < 0)
        return;
    log_warning("replacing the Kafka producer: %s", reason);
    close_handles(producer);
    producer->handle = fresh;
}

int producer_new(struct event_base *base, const struct settings *settings, struct producer **producer,
                 struct error *error)
{
    struct producer *made = NEW(struct producer);
    made->settings = settings;
    made->reports = trigger_new_wakeable(base, serve_reports, made);
    TAILQ_INIT(&made->under_way);
    if (open_handle(made, true, &made->handle, error) < 0) {
        producer_destroy(made);
        return -error->number;
    }
    *producer = made;
    return 0;
}

void producer_destroy(struct producer *producer)
{
    if (!producer)
        return;
    close_handles(producer);
    trigger_destroy(producer->reports);
    free(producer);
}

rd_kafka_t *producer_handle(const struct producer *producer)
{
    return producer->handle;
}

static void add_header(rd_kafka_headers_t *headers, const char *name, struct slice value)
{
    if (value.data)
        rd_kafka_header_add(headers, name, -1, value.data, (ssize_t)value.size);
}

void producer_send(struct producer *producer, const struct outgoing *record, int64_t timestamp,
                   struct delivery *delivery)
{
    bool goes_alone = clock_monotonic_ms() < note_use(producer, record->topic)->unbatched_until_ms;
    rd_kafka_headers_t *headers = rd_kafka_headers_new(5);
    add_header(headers, HEADER_ID, record->id);
    add_header(headers, HEADER_BATCH, record->batch);
    add_header(headers, HEADER_STATUS, record->status);
    add_header(headers, HEADER_TRACEPARENT, record->traceparent);
    add_header(headers, HEADER_CORRELATION, record->correlation);
    rd_kafka_resp_err_t failure =
        enqueue(goes_alone ? producer->unbatched : producer->handle, record, headers, timestamp, delivery);
    if (failure) {
        delivery->report(delivery, failure);
        return;
    }
    if (TAILQ_EMPTY(&producer->under_way))
        producer->moved_ms = clock_monotonic_ms();
    TAILQ_INSERT_TAIL(&producer->under_way, delivery, link);
}
