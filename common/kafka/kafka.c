#include "common/kafka/kafka.h"

#include "common/kafka/security.h"

#include <inttypes.h>

enum {
    RECORD_OVERHEAD_BYTES = 16384, /* a job's key and headers are not part of its size */
};

struct property {
    const char *name;
    const char *value;
};

static const struct property shared_properties[] = {
    {"client.id", "sandq"},
    {"socket.nagle.disable", "true"},
    {"socket.keepalive.enable", "true"},
    {"reconnect.backoff.max.ms", "1000"},
    {"allow.auto.create.topics", "false"},
    /* How long a topic may be missing before writing to it fails, which is how a bad reply_to shows. */
    {"topic.metadata.propagation.max.ms", "3000"},
    {"topic.metadata.refresh.interval.ms", "30000"},
    {NULL, NULL},
};

static const struct property producer_properties[] = {
    {"enable.idempotence", "true"},         {"partitioner", "murmur2_random"}, {"linger.ms", "0"},
    {"sticky.partitioning.linger.ms", "0"}, {"message.timeout.ms", "0"},       {NULL, NULL},
};

static const struct property consumer_properties[] = {
    {"enable.auto.commit", "false"},
    {"enable.auto.offset.store", "false"},
    {"auto.offset.reset", "earliest"},
    /* A partition that has room again waits for the fetch in flight. */
    {"fetch.wait.max.ms", "100"},
    {"fetch.error.backoff.ms", "100"},
    {NULL, NULL},
};

int kafka_conf_set(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *error)
{
    char reason[256];
    if (rd_kafka_conf_set(conf, name, value, reason, sizeof reason) != RD_KAFKA_CONF_OK)
        return error_set(error, EINVAL, "Kafka's %s: %s", name, reason);
    return 0;
}

int kafka_conf_set_number(rd_kafka_conf_t *conf, const char *name, int64_t value, struct error *error)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    return kafka_conf_set(conf, name, text, error);
}

static int set_all(rd_kafka_conf_t *conf, const struct property *properties, struct error *error)
{
    for (; properties->name; properties++)
        if (kafka_conf_set(conf, properties->name, properties->value, error) < 0)
            return -error->number;
    return 0;
}

static void discard_log(UNUSED const rd_kafka_t *kafka, UNUSED int level, UNUSED const char *facility,
                        UNUSED const char *message)
{
}

int kafka_conf_new(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t **conf,
                   struct error *error)
{
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *made = rd_kafka_conf_new();
    if (set_all(made, shared_properties, error) < 0 ||
        set_all(made, type == RD_KAFKA_PRODUCER ? producer_properties : consumer_properties, error) < 0 ||
        kafka_conf_set(made, "bootstrap.servers", settings->kafka, error) < 0 ||
        kafka_conf_set_number(made, "message.max.bytes", settings->max_record_bytes + RECORD_OVERHEAD_BYTES,
                              error) < 0)
        return -error->number;

    /* From librdkafka 2.2 on, a full prefetch queue would rest for a second. Before it there is no such name.
     */
    struct error ignored;
    if (type == RD_KAFKA_CONSUMER)
        kafka_conf_set(made, "fetch.queue.backoff.ms", "10", &ignored);

    rd_kafka_conf_set_log_cb(made, discard_log);
    *conf = TAKE_PTR(made);
    return 0;
}

int kafka_open(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t *conf,
               rd_kafka_t **kafka, struct error *error)
{
    if (kafka_security_apply(settings, conf, error) < 0) {
        rd_kafka_conf_destroy(conf);
        return -error->number;
    }
    char reason[256];
    rd_kafka_t *opened = rd_kafka_new(type, conf, reason, sizeof reason);
    if (!opened) {
        rd_kafka_conf_destroy(conf);
        return error_set(error, EINVAL, "cannot start a Kafka client: %s", reason);
    }
    *kafka = opened;
    return 0;
}

void kafka_queue_notify(rd_kafka_queue_t *queue, int event_fd)
{
    const uint64_t one = 1;
    rd_kafka_queue_io_event_enable(queue, event_fd, &one, sizeof one);
}
