#include "common/kafka/broker.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/kafka/admin.h"
#include "common/log/log.h"
#include "common/loop/offload.h"

#include <string.h>
#include <sys/param.h>
#include <syslog.h>

enum {
    PROBE_TIMEOUT_MS = 3000,
    PROBE_WHILE_UP_MS = 2000,
    PROBE_WHILE_DOWN_MS = 200,
    COMPLAINT_MS = 10000,
    MAX_TOPICS = 512,
    SHORTEST_STALL_MS = 5000, /* longer than a missing reply topic is waited for */
};

struct used_topic {
    struct map_entry entry;
    char name[TOPIC_NAME_SIZE];
};

struct broker {
    const struct settings *settings;
    const struct broker_hooks *hooks;
    void *context;

    rd_kafka_t *producer;
    bool is_lent;
    struct map used_topics;
    struct trigger *reports;
    TAILQ_HEAD(, delivery) under_way;
    double moved_ms; /* when the oldest of those became so, or Kafka came back */

    struct offload *probe;
    struct trigger *next_probe;
    struct error probe_error; /* the probe's thread writes these two */
    bool probe_passed;

    bool is_up, is_out_of_reach;
    double answered_ms;
    struct error trouble;
    double next_complaint_ms;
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

static void report(struct broker *broker, struct delivery *delivery, rd_kafka_resp_err_t failure)
{
    if (delivery == TAILQ_FIRST(&broker->under_way))
        broker->moved_ms = clock_monotonic_ms();
    TAILQ_REMOVE(&broker->under_way, delivery, link);
    delivery->report(delivery, failure);
}

static void on_delivery(UNUSED rd_kafka_t *kafka, const rd_kafka_message_t *message, void *context)
{
    report(context, message->_private, message->err);
}

static void serve_reports(void *context)
{
    struct broker *broker = context;
    while (rd_kafka_poll(broker->producer, 0) > 0)
        ;
}

static int open_producer(struct broker *broker, rd_kafka_t **producer, struct error *error)
{
    rd_kafka_conf_t *conf;
    if (broker_conf_new(broker->settings, RD_KAFKA_PRODUCER, &conf, error) < 0)
        return -error->number;
    rd_kafka_conf_set_opaque(conf, broker);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    if (kafka_open(broker->settings, RD_KAFKA_PRODUCER, conf, producer, error) < 0)
        return -error->number;
    rd_kafka_queue_t *reports = rd_kafka_queue_get_main(*producer);
    kafka_queue_notify(reports, trigger_fd(broker->reports));
    rd_kafka_queue_destroy(reports);
    return 0;
}

static void destroy_handle(void *producer)
{
    rd_kafka_destroy(producer);
}

static void close_producer(struct broker *broker)
{
    rd_kafka_purge(broker->producer, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    serve_reports(broker);
    rd_kafka_queue_t *reports = rd_kafka_queue_get_main(broker->producer);
    rd_kafka_queue_io_event_enable(reports, -1, NULL, 0);
    rd_kafka_queue_destroy(reports);
    if (!offload_wait_for(destroy_handle, TAKE_PTR(broker->producer), KAFKA_CLOSE_PATIENCE_MS))
        log_warning("the Kafka producer does not close; leaving it");
    while (!TAILQ_EMPTY(&broker->under_way)) /* whatever the purge has missed */
        report(broker, TAILQ_FIRST(&broker->under_way), RD_KAFKA_RESP_ERR__PURGE_QUEUE);
    for (struct used_topic *topic; (topic = map_any(&broker->used_topics)); free(topic))
        map_remove(&broker->used_topics, &topic->entry);
}

/* Kafka answers, and yet the oldest record gets nowhere. */
static bool is_stalled(const struct broker *broker)
{
    double patience_ms = (double)MAX(broker->settings->lease_ms, SHORTEST_STALL_MS);
    return !TAILQ_EMPTY(&broker->under_way) && clock_monotonic_ms() - broker->moved_ms > patience_ms;
}

/*
 * An idempotent producer that has lost track of its sequence refuses everything from then on, or, after a
 * broker's restart, silently sends one partition nothing more. And librdkafka
 * keeps some 50 KB for each topic that it ever saw, while jobs may name any number: a quiet moment is best
 * for that, since records under way are sent again.
 */
static void replace_worn_producer(struct broker *broker, bool stalled)
{
    char reason[256];
    snprintf(reason, sizeof reason, stalled ? "a record is stuck in it" : "it has seen many reply topics");
    size_t most = rd_kafka_outq_len(broker->producer) == 0 ? MAX_TOPICS : 2 * (size_t)MAX_TOPICS;
    bool is_worn = stalled || rd_kafka_fatal_error(broker->producer, reason, sizeof reason) ||
                   broker->used_topics.count > most;
    rd_kafka_t *fresh = NULL;
    struct error error;
    if (!is_worn || broker->is_lent || open_producer(broker, &fresh, &error) < 0)
        return;
    log_warning("replacing the Kafka producer: %s", reason);
    close_producer(broker);
    broker->producer = fresh;
}

static void probe(void *context)
{
    struct broker *broker = context;
    int partition_counts[TOPIC_COUNT];
    broker->probe_passed = kafka_ensure_topics(broker->producer, broker->settings, PROBE_TIMEOUT_MS,
                                               partition_counts, &broker->probe_error) == 0;
}

static void note_reach(struct broker *broker, bool stalled)
{
    if (broker->is_up || broker->probe_error.number != EHOSTUNREACH)
        broker->answered_ms = clock_monotonic_ms();
    bool is_out = stalled || clock_monotonic_ms() - broker->answered_ms > (double)broker->settings->lease_ms;
    if (TAKE_AND_LEAVE(broker->is_out_of_reach, is_out) == is_out)
        return;
    if (is_out)
        broker->hooks->out_of_reach(broker->context);
    else if (broker->is_up)
        broker->hooks->up(broker->context);
}

static void on_probed(void *context)
{
    struct broker *broker = context;
    bool was_up = TAKE_AND_LEAVE(broker->is_up, broker->probe_passed);
    trigger_after(broker->next_probe, broker->is_up ? PROBE_WHILE_UP_MS : PROBE_WHILE_DOWN_MS);
    if (!was_up || !broker->is_up)
        broker->moved_ms = clock_monotonic_ms();
    bool stalled = is_stalled(broker);
    replace_worn_producer(broker, stalled);
    note_reach(broker, stalled);

    if (broker->is_up && !was_up) {
        log_info("connected to Kafka at %s", broker->settings->kafka);
        broker->next_complaint_ms = 0;
        broker->hooks->up(broker->context);
    } else if (!broker->is_up) {
        broker->trouble = broker->probe_error;
        if (clock_monotonic_ms() >= broker->next_complaint_ms) {
            broker->next_complaint_ms = clock_monotonic_ms() + COMPLAINT_MS;
            log_warning("%s; retrying", broker->trouble.message);
        }
    }
}

static void start_probe(void *context)
{
    struct broker *broker = context;
    if (!offload_start(broker->probe))
        trigger_after(broker->next_probe, PROBE_WHILE_UP_MS);
}

int broker_new(struct event_base *base, const struct settings *settings, const struct broker_hooks *hooks,
               void *context, struct broker **broker, struct error *error)
{
    struct broker *made = NEW(struct broker);
    *made = (struct broker){
        .settings = settings,
        .hooks = hooks,
        .context = context,
        .answered_ms = clock_monotonic_ms(),
        .reports = trigger_new_wakeable(base, serve_reports, made),
        .probe = offload_new(base, probe, on_probed, made),
        .next_probe = trigger_new(base, start_probe, made),
    };
    TAILQ_INIT(&made->under_way);
    if (open_producer(made, &made->producer, error) < 0) {
        broker_destroy(made);
        return -error->number;
    }
    error_set(&made->trouble, EAGAIN, "not yet connected to Kafka at %s", settings->kafka);
    trigger_soon(made->next_probe);
    *broker = made;
    return 0;
}

void broker_destroy(struct broker *broker)
{
    if (!broker)
        return;
    offload_destroy(broker->probe);
    if (broker->producer)
        close_producer(broker);
    trigger_destroy(broker->next_probe);
    trigger_destroy(broker->reports);
    free(broker);
}

static void note_use(struct broker *broker, const char *topic)
{
    if (!map_find(&broker->used_topics, topic)) {
        struct used_topic *used = NEW(struct used_topic);
        snprintf(used->name, sizeof used->name, "%s", topic);
        alloc_require(map_insert(&broker->used_topics, &used->entry, used->name, used));
    }
}

static void add_header(rd_kafka_headers_t *headers, const char *name, struct slice value)
{
    if (value.data)
        rd_kafka_header_add(headers, name, -1, value.data, (ssize_t)value.size);
}

void broker_produce(struct broker *broker, const struct outgoing *record, struct delivery *delivery)
{
    note_use(broker, record->topic);
    rd_kafka_headers_t *headers = rd_kafka_headers_new(5);
    add_header(headers, HEADER_ID, record->id);
    add_header(headers, HEADER_BATCH, record->batch);
    add_header(headers, HEADER_STATUS, record->status);
    add_header(headers, HEADER_TRACEPARENT, record->traceparent);
    add_header(headers, HEADER_CORRELATION, record->correlation);
    rd_kafka_resp_err_t failure = rd_kafka_producev(
        broker->producer, RD_KAFKA_V_TOPIC(record->topic), RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
        RD_KAFKA_V_MSGFLAGS(record->is_copied ? RD_KAFKA_MSG_F_COPY : 0), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_TIMESTAMP(broker->hooks->now_ms(broker->context)), RD_KAFKA_V_OPAQUE(delivery),
        RD_KAFKA_V_END);
    if (failure) {
        rd_kafka_headers_destroy(headers);
        delivery->report(delivery, failure);
        return;
    }
    if (TAILQ_EMPTY(&broker->under_way))
        broker->moved_ms = clock_monotonic_ms();
    TAILQ_INSERT_TAIL(&broker->under_way, delivery, link);
}

rd_kafka_t *broker_lend(struct broker *broker)
{
    broker->is_lent = true;
    return broker->producer;
}

void broker_give_back(struct broker *broker)
{
    broker->is_lent = false;
}

bool broker_is_out_of_reach(const struct broker *broker)
{
    return broker->is_out_of_reach;
}

int broker_check_health(const struct broker *broker, struct error *error)
{
    if (broker->is_up)
        return 0;
    *error = broker->trouble;
    return -error->number;
}
