/* The producer's handle is replaced when it goes bad. The periodic probe of Kafka decides when. */
#include "common/member/broker.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/kafka/admin.h"
#include "common/kafka/token.h"
#include "common/log/log.h"
#include "common/loop/offload.h"

#include <string.h>
#include <sys/param.h>
#include <syslog.h>

enum {
    PROBE_TIMEOUT_MS = 3000,
    PROBE_WHILE_UP_MS = 2000,
    PROBE_WHILE_DOWN_MS = 200,
    MAX_TOPICS = 512,
    FIRST_INBOX_TRIES = 3,
    COPY_RETENTION_MS = 24 * 3600 * 1000,
    SHORTEST_STALL_MS = 5000, /* longer than a missing reply topic is waited for */
    UNBATCHED_MS = 10000,     /* how long a topic that has refused a batch gets its records one by one */
    CREATE_AGAIN_MS = 60000,  /* Kafka logs each refusal to create the inbox topic */
    DESCRIBE_TIMEOUT_MS = 2000,
    DESCRIBE_AGAIN_MS = 60000, /* between two readings of the result topic's size limit */
    BATCH_HEADER_BYTES = 128,  /* a topic's limit counts the batch around a record that is sent alone */
};

struct used_topic {
    struct map_entry entry;
    char name[TOPIC_NAME_SIZE];
    double unbatched_until_ms;
};

struct broker {
    const struct settings *settings;
    const struct broker_hooks *hooks;
    void *context;

    rd_kafka_t *handle;
    rd_kafka_t *unbatched; /* sends each record alone; opened when a batch is first refused */
    struct map used_topics;
    struct trigger *reports;
    TAILQ_HEAD(, delivery) under_way;
    double moved_ms; /* when the oldest record became the oldest, or Kafka was last away */
    size_t loans;

    struct offload *probe;
    struct trigger *next_probe;
    struct error probe_error; /* the probe's thread writes this, and the rest of this group */
    double lacked_inboxes_ms; /* when the inbox topic was last asked for in vain, or 0 if it exists */
    int inbox_tries;
    double next_token_warning_ms;
    bool probe_passed;
    int probed_partition_counts[TOPIC_COUNT];
    int64_t probed_result_limit; /* the result topic's max.message.bytes, or 0 while that is unknown */
    double limit_due_ms, limit_rest_ms;

    bool is_up, is_out_of_reach;
    size_t job_partition_count, max_result_bytes;
    double answered_ms;
    struct error failure;
    double next_warning_ms;
};

/* Producing. */

/*
 * The probe reports an unreachable broker once, so each failed connection need not. The operator's properties
 * go to producers and consumers alike, so librdkafka's warning about that is dropped too.
 */
static void on_log(UNUSED const rd_kafka_t *kafka, int level, const char *facility, const char *message)
{
    bool matters = level <= LOG_WARNING && strcmp(facility, "FAIL") != 0 && strcmp(facility, "ERROR") != 0 &&
                   strcmp(facility, "CONFWARN") != 0;
    log_write(matters ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG, "librdkafka: %s", message);
}

int daemon_kafka_conf_new(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t **conf,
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

static struct used_topic *note_use(struct broker *broker, const char *topic)
{
    struct used_topic *used = map_find(&broker->used_topics, topic);
    if (!used) {
        used = NEW(struct used_topic);
        snprintf(used->name, sizeof used->name, "%s", topic);
        alloc_require(map_insert(&broker->used_topics, &used->entry, used->name, used));
    }
    return used;
}

/* Takes `headers`. */
static rd_kafka_resp_err_t enqueue(rd_kafka_t *handle, const struct outgoing_record *record,
                                   rd_kafka_headers_t *headers, int64_t timestamp, struct delivery *delivery)
{
    const struct slice key = record->content.key, value = record->content.value;
    int32_t partition = record->partition ? *record->partition : RD_KAFKA_PARTITION_UA;
    rd_kafka_resp_err_t failure = rd_kafka_producev(
        handle, RD_KAFKA_V_TOPIC(record->topic), RD_KAFKA_V_PARTITION(partition),
        RD_KAFKA_V_KEY(key.data, key.size), RD_KAFKA_V_VALUE((void *)value.data, value.size),
        RD_KAFKA_V_MSGFLAGS(record->is_copied ? RD_KAFKA_MSG_F_COPY : 0), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_TIMESTAMP(timestamp), RD_KAFKA_V_OPAQUE(delivery), RD_KAFKA_V_END);
    if (failure)
        rd_kafka_headers_destroy(headers);
    return failure;
}

static int open_handle(struct broker *broker, bool batches, rd_kafka_t **handle, struct error *error);

static rd_kafka_resp_err_t send_again_alone(struct broker *broker, const rd_kafka_message_t *message)
{
    struct error error;
    if (!broker->unbatched && open_handle(broker, false, &broker->unbatched, &error) < 0) {
        log_warning("%s", error.message);
        return RD_KAFKA_RESP_ERR__QUEUE_FULL; /* which tells the sender to try again later */
    }
    struct outgoing_record record = {
        .topic = rd_kafka_topic_name(message->rkt),
        .partition = &message->partition,
        .content = {.key = {message->key, message->key_len}, .value = {message->payload, message->len}},
        .is_copied = true,
    };
    note_use(broker, record.topic)->unbatched_until_ms = clock_monotonic_ms() + UNBATCHED_MS;
    rd_kafka_headers_t *headers;
    bool has_headers = !rd_kafka_message_headers(message, &headers);
    return enqueue(broker->unbatched, &record,
                   has_headers ? rd_kafka_headers_copy(headers) : rd_kafka_headers_new(0),
                   rd_kafka_message_timestamp(message, NULL), message->_private);
}

/* Kafka refuses a batch as a whole, so these errors say nothing about a record that was not sent alone. */
static bool may_be_refusal_of_batch(rd_kafka_resp_err_t failure)
{
    return failure == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
           failure == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE || failure == RD_KAFKA_RESP_ERR_INVALID_RECORD;
}

static void on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *context)
{
    struct broker *broker = context;
    rd_kafka_resp_err_t failure = message->err;
    if (kafka == broker->handle && may_be_refusal_of_batch(failure)) {
        failure = send_again_alone(broker, message);
        if (!failure)
            return;
    }
    report(broker, message->_private, failure);
}

static void serve_reports(void *context)
{
    struct broker *broker = context;
    while (broker->handle && rd_kafka_poll(broker->handle, 0) > 0)
        ;
    while (broker->unbatched && rd_kafka_poll(broker->unbatched, 0) > 0)
        ;
}

static int open_handle(struct broker *broker, bool batches, rd_kafka_t **handle, struct error *error)
{
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    /* The handle also asks where partitions end, which by default is at anyone's open transaction. */
    if (daemon_kafka_conf_new(broker->settings, RD_KAFKA_PRODUCER, &conf, error) < 0 ||
        kafka_conf_set(conf, "isolation.level", "read_uncommitted", error) < 0 ||
        (!batches && kafka_conf_set(conf, "batch.num.messages", "1", error) < 0))
        return -error->number;
    rd_kafka_conf_set_opaque(conf, broker);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    if (kafka_open(broker->settings, RD_KAFKA_PRODUCER, TAKE_PTR(conf), handle, error) < 0)
        return -error->number;
    rd_kafka_queue_t *reports = rd_kafka_queue_get_main(*handle);
    kafka_queue_notify(reports, trigger_fd(broker->reports));
    rd_kafka_queue_destroy(reports);
    return 0;
}

static void destroy_handle(void *handle)
{
    rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

bool daemon_kafka_destroy(rd_kafka_t *handle, int64_t timeout_ms)
{
    return offload_wait_for(destroy_handle, handle, timeout_ms);
}

static void close_handle(struct broker *broker, rd_kafka_t **handle)
{
    if (!*handle)
        return;
    rd_kafka_purge(*handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    serve_reports(broker);
    rd_kafka_queue_t *reports = rd_kafka_queue_get_main(*handle);
    rd_kafka_queue_io_event_enable(reports, -1, NULL, 0);
    rd_kafka_queue_destroy(reports);
    if (!daemon_kafka_destroy(TAKE_PTR(*handle), KAFKA_CLOSE_TIMEOUT_MS))
        log_warning("the Kafka producer does not close; leaving it");
}

static void close_handles(struct broker *broker)
{
    close_handle(broker, &broker->handle);
    close_handle(broker, &broker->unbatched);
    while (!TAILQ_EMPTY(&broker->under_way)) /* whatever the purge has missed */
        report(broker, TAILQ_FIRST(&broker->under_way), RD_KAFKA_RESP_ERR__PURGE_QUEUE);
    for (struct used_topic *topic; (topic = map_any(&broker->used_topics)); free(topic))
        map_remove(&broker->used_topics, &topic->entry);
}

/* Whether the oldest record has made no progress for a lease period. */
static bool producer_is_stalled(const struct broker *broker)
{
    double timeout_ms = (double)MAX(broker->settings->lease_ms, SHORTEST_STALL_MS);
    return !TAILQ_EMPTY(&broker->under_way) && clock_monotonic_ms() - broker->moved_ms > timeout_ms;
}

/*
 * An idempotent producer that has lost track of its sequence refuses everything, or silently sends one
 * partition nothing more. Also, librdkafka keeps some 50 KB for each topic, and jobs may name any number. A
 * replacement fails the records under way, so one for that reason waits for a quiet moment.
 */
static void producer_replace_if_bad(struct broker *broker)
{
    bool stalled = producer_is_stalled(broker);
    char reason[256];
    snprintf(reason, sizeof reason, stalled ? "a record is stuck in it" : "it has seen many reply topics");
    size_t most = rd_kafka_outq_len(broker->handle) == 0 ? MAX_TOPICS : 2 * (size_t)MAX_TOPICS;
    bool is_bad = stalled || rd_kafka_fatal_error(broker->handle, reason, sizeof reason) ||
                  (broker->unbatched && rd_kafka_fatal_error(broker->unbatched, reason, sizeof reason)) ||
                  broker->used_topics.count > most;
    rd_kafka_t *fresh = NULL;
    struct error error;
    if (!is_bad || open_handle(broker, true, &fresh, &error) < 0)
        return;
    log_warning("replacing the Kafka producer: %s", reason);
    close_handles(broker);
    broker->handle = fresh;
}

/* Probing Kafka. */

static int ensure_inbox_topic(rd_kafka_t *kafka, const struct settings *settings, struct error *error)
{
    struct topic_names names;
    topic_names_init(&names, settings->namespace);
    struct topic_plan wanted = topic_plan_wanted(settings);
    wanted.of[PLAN_PARTITIONS] = settings->inbox_partitions;
    wanted.of[PLAN_RETENTION_MS] = COPY_RETENTION_MS;
    wanted.of[PLAN_SEGMENT_MS] = COPY_RETENTION_MS / 4; /* retention deletes only whole segments */
    return kafka_ensure_topic(kafka, settings, names.inboxes, &wanted, PROBE_TIMEOUT_MS, error);
}

/* Without the inbox topic, clients read all results. That is slower, but no reason to stop working. */
static int probe_inboxes(struct broker *broker)
{
    struct error *error = &broker->probe_error;
    double now_ms = clock_monotonic_ms();
    bool is_due = broker->lacked_inboxes_ms == 0 || now_ms - broker->lacked_inboxes_ms >= CREATE_AGAIN_MS;
    bool is_starting = !broker->is_up && broker->inbox_tries++ < FIRST_INBOX_TRIES;
    struct settings settings = *broker->settings;
    settings.create_topics &= is_due;
    int status = ensure_inbox_topic(broker->handle, &settings, error);
    /* A daemon that has just started waits a little for the topic, so that its first clients find it. */
    if (status == -EHOSTUNREACH || status == -EAGAIN)
        return is_starting ? status : 0;
    if (status < 0 && broker->lacked_inboxes_ms == 0)
        log_warning("%s; until that topic exists, each client reads everyone's results", error->message);
    if (status == 0 || is_due)
        broker->lacked_inboxes_ms = status == 0 ? 0 : now_ms;
    return 0;
}

/* A new topic may be described only a moment later, and Kafka logs each refusal, so the rests grow. */
static void probe_result_limit(struct broker *broker)
{
    if (clock_monotonic_ms() < broker->limit_due_ms)
        return;
    struct topic_names names;
    topic_names_init(&names, broker->settings->namespace);
    AUTO_JSON json_t *found =
        kafka_topic_settings(broker->handle, names.of[TOPIC_RESULTS], DESCRIBE_TIMEOUT_MS);
    const char *limit = json_member_string(found, plan_setting_name(PLAN_MESSAGE_BYTES));
    if (limit)
        broker->probed_result_limit = strtoll(limit, NULL, 10);
    broker->limit_rest_ms = limit
                                ? DESCRIBE_AGAIN_MS
                                : MIN(2 * broker->limit_rest_ms + PROBE_WHILE_UP_MS, 10 * DESCRIBE_AGAIN_MS);
    broker->limit_due_ms = clock_monotonic_ms() + broker->limit_rest_ms;
}

/* A limit that is unknown, or too low for the parts of a result that are never cut, is not followed. */
static void note_result_limit(struct broker *broker)
{
    int64_t wanted = broker->settings->max_record_bytes;
    int64_t room = broker->probed_result_limit - BATCH_HEADER_BYTES;
    size_t most = (size_t)(broker->probed_result_limit < LEAST_MAX_RECORD_BYTES ? wanted : MIN(room, wanted));
    if (TAKE_AND_LEAVE(broker->max_result_bytes, most) != most && most < (size_t)wanted)
        log_warning("the result topic's max.message.bytes is below max-record-bytes, so results are cut to "
                    "%zu bytes",
                    most);
}

static void probe(void *context)
{
    struct broker *broker = context;
    broker->probe_passed = kafka_ensure_topics(broker->handle, broker->settings, PROBE_TIMEOUT_MS,
                                               broker->probed_partition_counts, &broker->probe_error) == 0 &&
                           probe_inboxes(broker) == 0;
    if (broker->probe_passed)
        probe_result_limit(broker);
    const char *token_file = broker->settings->kafka_token_file;
    AUTO_BUFFER struct buffer token = {0};
    struct error error;
    if (broker->probe_passed && token_file && token_read(&token, token_file, &error) < 0)
        log_warning_throttled(&broker->next_token_warning_ms, "%s; using the last token", error.message);
}

static void note_reach(struct broker *broker, bool stalled)
{
    /* A daemon whose login is refused can publish no more than one that is cut off. */
    int number = broker->probe_error.number;
    if (broker->is_up || (number != EHOSTUNREACH && number != EACCES))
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
    /* A topic that Kafka will not create costs many requests at each probe. */
    bool has_answered = broker->is_up || broker->probe_error.number == EIO;
    trigger_after(broker->next_probe, has_answered ? PROBE_WHILE_UP_MS : PROBE_WHILE_DOWN_MS);
    broker->job_partition_count = 0;
    for (int i = 0; i < JOB_TOPIC_COUNT; i++)
        broker->job_partition_count += (size_t)broker->probed_partition_counts[i];
    note_result_limit(broker);
    if (!was_up || !broker->is_up)
        broker->moved_ms = clock_monotonic_ms(); /* the wait was not the producer's fault */
    bool stalled = producer_is_stalled(broker);
    if (broker->loans == 0)
        producer_replace_if_bad(broker);
    note_reach(broker, stalled);

    if (broker->is_up && !was_up) {
        log_info("connected to Kafka at %s", broker->settings->kafka);
        broker->next_warning_ms = 0;
        broker->hooks->up(broker->context);
    } else if (!broker->is_up) {
        broker->failure = broker->probe_error;
        log_warning_throttled(&broker->next_warning_ms, "%s; retrying", broker->failure.message);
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
        .max_result_bytes = (size_t)settings->max_record_bytes,
        .answered_ms = clock_monotonic_ms(),
        .probe = offload_new(base, probe, on_probed, made),
        .next_probe = trigger_new(base, start_probe, made),
        .reports = trigger_new_wakeable(base, serve_reports, made),
    };
    TAILQ_INIT(&made->under_way);
    if (open_handle(made, true, &made->handle, error) < 0) {
        broker_destroy(made);
        return -error->number;
    }
    error_set(&made->failure, EAGAIN, "not yet connected to Kafka at %s", settings->kafka);
    trigger_soon(made->next_probe);
    *broker = made;
    return 0;
}

void broker_destroy(struct broker *broker)
{
    if (!broker)
        return;
    offload_destroy(broker->probe);
    close_handles(broker);
    trigger_destroy(broker->reports);
    trigger_destroy(broker->next_probe);
    free(broker);
}

static void add_header(rd_kafka_headers_t *headers, const char *name, struct slice value)
{
    if (value.data)
        rd_kafka_header_add(headers, name, -1, value.data, (ssize_t)value.size);
}

void broker_produce(struct broker *broker, const struct outgoing_record *record, struct delivery *delivery)
{
    int64_t timestamp = broker->hooks->now_ms(broker->context);
    bool goes_alone = clock_monotonic_ms() < note_use(broker, record->topic)->unbatched_until_ms;
    rd_kafka_headers_t *headers = rd_kafka_headers_new(5);
    add_header(headers, HEADER_ID, record->content.id);
    add_header(headers, HEADER_BATCH, record->content.batch);
    add_header(headers, HEADER_STATUS, record->content.status);
    add_header(headers, HEADER_TRACEPARENT, record->content.headers.traceparent);
    add_header(headers, HEADER_CORRELATION, record->content.headers.correlation);
    rd_kafka_resp_err_t failure =
        enqueue(goes_alone ? broker->unbatched : broker->handle, record, headers, timestamp, delivery);
    if (failure) {
        delivery->report(delivery, failure);
        return;
    }
    if (TAILQ_EMPTY(&broker->under_way))
        broker->moved_ms = clock_monotonic_ms();
    TAILQ_INSERT_TAIL(&broker->under_way, delivery, link);
}

bool delivery_failure_is_transient(rd_kafka_resp_err_t failure)
{
    return failure == RD_KAFKA_RESP_ERR__QUEUE_FULL || failure == RD_KAFKA_RESP_ERR__FATAL ||
           failure == RD_KAFKA_RESP_ERR__PURGE_QUEUE || failure == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT ||
           failure == RD_KAFKA_RESP_ERR__MSG_TIMED_OUT || failure == RD_KAFKA_RESP_ERR__TRANSPORT ||
           failure == RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER ||
           failure == RD_KAFKA_RESP_ERR_UNKNOWN_PRODUCER_ID || failure == RD_KAFKA_RESP_ERR__DESTROY ||
           failure == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION;
}

rd_kafka_t *broker_lend(struct broker *broker)
{
    broker->loans++;
    return broker->handle;
}

void broker_give_back(struct broker *broker)
{
    broker->loans--;
}

bool broker_is_out_of_reach(const struct broker *broker)
{
    return broker->is_out_of_reach;
}

bool broker_is_worth_asking(const struct broker *broker)
{
    return broker->is_up && !broker->is_out_of_reach;
}

size_t broker_count_job_partitions(const struct broker *broker)
{
    return broker->job_partition_count;
}

size_t broker_max_result_bytes(const struct broker *broker)
{
    return broker->max_result_bytes;
}

int broker_check_health(const struct broker *broker, struct error *error)
{
    if (broker->is_up)
        return 0;
    *error = broker->failure;
    return -error->number;
}
