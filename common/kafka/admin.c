#include "common/kafka/admin.h"

#include "common/base/clock.h"

#include <string.h>
#include <sys/param.h>

enum {
    RETRY_US = 20000,
    FIRST_TRY_MS = 1000,
    HANDSHAKE_MS = 2000,
    HOUR_MS = 3600000,
};

DEFINE_CLEANUP(rd_kafka_ConfigResource_t *, rd_kafka_ConfigResource_destroy)

enum topic_state {
    TOPIC_READY,
    TOPIC_MISSING,
    TOPIC_LEADERLESS,
};

static int ms_until(double deadline)
{
    double left = deadline - clock_monotonic_ms();
    return left < 1 ? 1 : (int)left;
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

/* A broker hangs up on a request whose login has lapsed, so a broken connection is no reason to give up. */
static rd_kafka_resp_err_t request_metadata(rd_kafka_t *kafka, rd_kafka_topic_t *topic, double deadline,
                                            const struct rd_kafka_metadata **metadata)
{
    for (;; usleep(RETRY_US)) {
        rd_kafka_resp_err_t code = rd_kafka_metadata(kafka, 0, topic, metadata, ms_until(deadline));
        if (code != RD_KAFKA_RESP_ERR__TRANSPORT || clock_monotonic_ms() + 2e-3 * RETRY_US > deadline)
            return code;
    }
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
        request_metadata(kafka, topic, MIN(deadline, clock_monotonic_ms() + FIRST_TRY_MS), &metadata);
    if (code && kafka_security_check(settings, HANDSHAKE_MS, error) < 0)
        return -error->number;
    if (code)
        code = request_metadata(kafka, topic, deadline, &metadata);
    if (code)
        return kafka_unreachable(settings, code, error);
    if (metadata->topic_cnt != 1)
        return TOPIC_MISSING;
    if (metadata->topics->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return error_set(error, EACCES, "Kafka at %s refuses access to topic %s", settings->kafka, name);
    *partition_count = metadata->topics->partition_cnt;
    return (int)state_of(metadata->topics);
}

/* The time that creating the topic takes is added to `deadline`, since a search must be able to end. */
static int ensure(struct topic_creator *creator, const char *name, const struct topic_plan *wanted,
                  double *deadline, int *partition_count, struct error *error)
{
    const struct settings *settings = creator->settings;
    for (bool created = false;; usleep(RETRY_US)) {
        int state = describe(creator->kafka, settings, name, *deadline, partition_count, error);
        if (state < 0 || state == TOPIC_READY)
            return state;
        if (state == TOPIC_MISSING && !settings->create_topics)
            return error_set(error, ENOENT, "Kafka at %s has no topic %s, and create-topics is off",
                             settings->kafka, name);
        if (state == TOPIC_MISSING && !created) {
            double start = clock_monotonic_ms();
            if (topic_creator_create(creator, name, wanted, error) < 0)
                return -error->number;
            *deadline += clock_monotonic_ms() - start;
            created = true;
        }
        if (clock_monotonic_ms() + 2e-3 * RETRY_US > *deadline)
            return error_set(error, EAGAIN, "Kafka at %s has no leader for a partition of topic %s",
                             settings->kafka, name);
    }
}

int kafka_ensure_topics(rd_kafka_t *kafka, const struct settings *settings, int timeout_ms,
                        int partition_counts[TOPIC_COUNT], struct error *error)
{
    double deadline = clock_monotonic_ms() + timeout_ms;
    CLEANUP(topic_creator_finish) struct topic_creator creator = {kafka, settings, timeout_ms, NULL};
    struct topic_names names;
    topic_names_init(&names, settings->namespace);
    const struct topic_plan wanted = topic_plan_wanted(settings);
    int counts[TOPIC_COUNT] = {0};
    for (int i = 0; i < TOPIC_COUNT; i++)
        if (ensure(&creator, names.of[i], &wanted, &deadline, &counts[i], error) < 0)
            return -error->number;
    memcpy(partition_counts, counts, sizeof counts);
    return 0;
}

int kafka_ensure_topic(rd_kafka_t *kafka, const struct settings *settings, const char *name,
                       const struct topic_plan *wanted, int timeout_ms, struct error *error)
{
    int partition_count;
    double deadline = clock_monotonic_ms() + timeout_ms;
    CLEANUP(topic_creator_finish) struct topic_creator creator = {kafka, settings, timeout_ms, NULL};
    return ensure(&creator, name, wanted, &deadline, &partition_count, error);
}

int kafka_ensure_compacted_topic(rd_kafka_t *kafka, const struct settings *settings, const char *name,
                                 struct error *error)
{
    struct topic_plan wanted = topic_plan_wanted(settings);
    wanted.of[PLAN_PARTITIONS] = 1;
    wanted.of[PLAN_COMPACTION] = 1;
    wanted.of[PLAN_SEGMENT_MS] = HOUR_MS; /* only closed segments are compacted */
    return kafka_ensure_topic(kafka, settings, name, &wanted, (int)settings->connect_timeout_ms, error);
}

json_t *kafka_topic_settings(rd_kafka_t *kafka, const char *name, int timeout_ms)
{
    CLEANUP(rd_kafka_ConfigResource_destroy_at)
    rd_kafka_ConfigResource_t *resource = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name);
    CLEANUP(rd_kafka_queue_destroy_at) rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    CLEANUP(rd_kafka_AdminOptions_destroy_at)
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(kafka, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
    rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, NULL, 0);
    rd_kafka_DescribeConfigs(kafka, &resource, 1, options, queue);

    /* The request's own timeout ends this wait. */
    CLEANUP(rd_kafka_event_destroy_at) rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, -1);
    rd_kafka_resp_err_t code = answer ? rd_kafka_event_error(answer) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code)
        return code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE ? json_object() : NULL;
    size_t count;
    const rd_kafka_ConfigResource_t **described =
        rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(answer), &count);
    const rd_kafka_ConfigEntry_t **entries =
        count ? rd_kafka_ConfigResource_configs(*described, &count) : NULL;
    json_t *found = json_object();
    for (size_t i = 0; entries && i < count; i++)
        if (rd_kafka_ConfigEntry_value(entries[i]))
            json_object_set_new(found, rd_kafka_ConfigEntry_name(entries[i]),
                                json_string(rd_kafka_ConfigEntry_value(entries[i])));
    return found;
}
