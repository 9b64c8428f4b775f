#include "common/kafka/admin.h"

#include "common/base/clock.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* A topic's size limit applies to a whole batch. Kafka's own default leaves this much above 1,000,000. */
    BATCH_OVERHEAD_BYTES = 48588,
    RETRY_US = 20000,
    FIRST_TRY_MS = 1000,
    HANDSHAKE_MS = 2000,
    BROKERS_DEFAULT = -1, /* as a number of replicas */
};

enum topic_state {
    TOPIC_READY,
    TOPIC_MISSING,
    TOPIC_LEADERLESS,
};

DEFINE_CLEANUP(rd_kafka_NewTopic_t *, rd_kafka_NewTopic_destroy)

static int ms_until(double deadline)
{
    double left = deadline - clock_monotonic_ms();
    return left < 1 ? 1 : (int)left;
}

static int unreachable(const struct settings *settings, rd_kafka_resp_err_t code, struct error *error)
{
    return error_set(error, EHOSTUNREACH, "cannot reach Kafka at %s: %s", settings->kafka,
                     code == RD_KAFKA_RESP_ERR__TRANSPORT ? "no connection" : rd_kafka_err2str(code));
}

static enum topic_state state_of(const struct rd_kafka_metadata_topic *topic)
{
    if (topic->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        return TOPIC_MISSING;
    for (int i = 0; i < topic->partition_cnt; i++)
        if (topic->partitions[i].leader < 0)
            return TOPIC_LEADERLESS;
    return topic->err || topic->partition_cnt == 0 ? TOPIC_LEADERLESS : TOPIC_READY;
}

/* Returns the topic's state. */
static int describe(rd_kafka_t *kafka, const struct settings *settings, const char *name, double deadline,
                    int *partition_count, struct error *error)
{
    CLEANUP(rd_kafka_topic_destroy_at) rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka, name, NULL);
    if (!topic)
        return error_set(error, EINVAL, "topic %s: %s", name, rd_kafka_err2str(rd_kafka_last_error()));
    CLEANUP(rd_kafka_metadata_destroy_at) const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(kafka, 0, topic, &metadata, MIN(ms_until(deadline), FIRST_TRY_MS));
    if (code && kafka_security_check(settings, HANDSHAKE_MS, error) < 0)
        return -error->number;
    if (code)
        code = rd_kafka_metadata(kafka, 0, topic, &metadata, ms_until(deadline));
    if (code)
        return unreachable(settings, code, error);
    if (metadata->topic_cnt != 1)
        return TOPIC_MISSING;
    if (metadata->topics->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return error_set(error, EACCES, "Kafka at %s refuses access to topic %s", settings->kafka, name);
    *partition_count = metadata->topics->partition_cnt;
    return (int)state_of(metadata->topics);
}

struct new_topic {
    const char *name;
    bool compacted;
    int replicas;
    rd_kafka_resp_err_t refusal;
};

static int request_topic(rd_kafka_t *kafka, const struct settings *settings, struct new_topic *wanted,
                         double deadline, struct error *error)
{
    char reason[256], max_bytes[24];
    const char *name = wanted->name;
    wanted->refusal = RD_KAFKA_RESP_ERR_NO_ERROR;
    CLEANUP(rd_kafka_NewTopic_destroy_at)
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(
        name, wanted->compacted ? 1 : (int)settings->partitions, wanted->replicas, reason, sizeof reason);
    if (!topic)
        return error_set(error, EINVAL, "cannot create topic %s: %s", name, reason);
    snprintf(max_bytes, sizeof max_bytes, "%" PRId64, settings->max_record_bytes + BATCH_OVERHEAD_BYTES);
    rd_kafka_NewTopic_set_config(topic, "max.message.bytes", max_bytes);
    if (wanted->replicas >= SAFE_REPLICAS)
        rd_kafka_NewTopic_set_config(topic, "min.insync.replicas", "2");
    if (wanted->compacted) {
        rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "compact");
        rd_kafka_NewTopic_set_config(topic, "segment.ms", "3600000"); /* only closed segments are compacted */
    }

    CLEANUP(rd_kafka_queue_destroy_at) rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    CLEANUP(rd_kafka_AdminOptions_destroy_at)
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(kafka, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_request_timeout(options, ms_until(deadline), NULL, 0);
    rd_kafka_CreateTopics(kafka, &topic, 1, options, queue);

    /* The request's own timeout ends this wait. */
    CLEANUP(rd_kafka_event_destroy_at) rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, -1);
    rd_kafka_resp_err_t code = answer ? rd_kafka_event_error(answer) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code)
        return unreachable(settings, code, error);
    size_t count;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer), &count);
    code = count == 1 ? rd_kafka_topic_result_error(results[0]) : RD_KAFKA_RESP_ERR_NO_ERROR;
    if (code && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) {
        const char *detail = rd_kafka_topic_result_error_string(results[0]);
        wanted->refusal = code;
        return error_set(error, code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? EACCES : EIO,
                         "Kafka at %s cannot create topic %s: %s", settings->kafka, name,
                         detail ? detail : rd_kafka_err2str(code));
    }
    return 0;
}

static bool may_accept_other_replicas(rd_kafka_resp_err_t refusal)
{
    return refusal == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR ||
           refusal == RD_KAFKA_RESP_ERR_INVALID_CONFIG || refusal == RD_KAFKA_RESP_ERR_POLICY_VIOLATION;
}

/* Only the controller can say how many replicas fit: metadata leaves out a broker that is restarting. */
static int create(rd_kafka_t *kafka, const struct settings *settings, const char *name, bool compacted,
                  double deadline, struct error *error)
{
    struct new_topic wanted = {
        .name = name, .compacted = compacted, .replicas = (int)settings->replication_factor};
    if (wanted.replicas > 0)
        return request_topic(kafka, settings, &wanted, deadline, error);
    static const int choices[] = {SAFE_REPLICAS, 2, BROKERS_DEFAULT};
    int outcome = 0;
    for (size_t i = 0; i < LENGTH_OF(choices); i++) {
        wanted.replicas = choices[i];
        outcome = request_topic(kafka, settings, &wanted, deadline, error);
        if (!may_accept_other_replicas(wanted.refusal))
            break;
    }
    return outcome;
}

static int ensure(rd_kafka_t *kafka, const struct settings *settings, const char *name, bool compacted,
                  double deadline, int *partition_count, struct error *error)
{
    for (bool created = false;; usleep(RETRY_US)) {
        int state = describe(kafka, settings, name, deadline, partition_count, error);
        if (state < 0 || state == TOPIC_READY)
            return state;
        if (state == TOPIC_MISSING && !settings->create_topics)
            return error_set(error, ENOENT, "Kafka at %s has no topic %s, and create-topics is off",
                             settings->kafka, name);
        if (state == TOPIC_MISSING && !created) {
            if (create(kafka, settings, name, compacted, deadline, error) < 0)
                return -error->number;
            created = true;
        }
        if (clock_monotonic_ms() + 2e-3 * RETRY_US > deadline)
            return error_set(error, EAGAIN, "Kafka at %s has no leader for a partition of topic %s",
                             settings->kafka, name);
    }
}

int kafka_ensure_topics(rd_kafka_t *kafka, const struct settings *settings, int timeout_ms,
                        int partition_counts[TOPIC_COUNT], struct error *error)
{
    double deadline = clock_monotonic_ms() + timeout_ms;
    struct topic_names names;
    topic_names_init(&names, settings->namespace);
    int counts[TOPIC_COUNT] = {0};
    for (int i = 0; i < TOPIC_COUNT; i++)
        if (ensure(kafka, settings, names.of[i], false, deadline, &counts[i], error) < 0)
            return -error->number;
    memcpy(partition_counts, counts, sizeof counts);
    return 0;
}

int kafka_ensure_compacted_topic(rd_kafka_t *kafka, const struct settings *settings, const char *name,
                                 struct error *error)
{
    int partition_count;
    double deadline = clock_monotonic_ms() + (double)settings->connect_timeout_ms;
    return ensure(kafka, settings, name, true, deadline, &partition_count, error);
}
