#include "dispatcher/fetch/backlog_consumer.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/member/broker.h"
#include "dispatcher/fetch/decompression.h"

static int open_consumer(const struct settings *settings, rd_kafka_t **kafka, struct error *error)
{
    static const struct kafka_property fixed[] = {
        {"enable.partition.eof", "true"},
        {"queued.max.messages.kbytes", "256"},
        {"max.partition.fetch.bytes", "262144"},
        {"fetch.wait.max.ms", "10"},
        /* A fetch that expands too far ends with an error, which is common in a compressed backlog. */
        {"fetch.error.backoff.ms", "20"},
        {NULL, NULL},
    };
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    if (daemon_kafka_conf_new(settings, RD_KAFKA_CONSUMER, &conf, error) < 0 ||
        decompression_configure(conf, settings, BOUND_EACH_FETCH, error) < 0 ||
        kafka_conf_set_all(conf, fixed, error) < 0 ||
        kafka_conf_set_number(conf, "queued.min.messages", BACKLOG_QUEUE_ENTRIES, error) < 0)
        return -error->number;
    return kafka_open(settings, RD_KAFKA_CONSUMER, TAKE_PTR(conf), kafka, error);
}

struct backlog_consumer *backlog_consumer_acquire(struct backlog_consumer **shared,
                                                  const struct settings *settings)
{
    if (!*shared) {
        rd_kafka_t *kafka = NULL;
        struct error error;
        if (open_consumer(settings, &kafka, &error) < 0) {
            log_warning("cannot read a backlog: %s; retrying", error.message);
            return NULL;
        }
        *shared = NEW(struct backlog_consumer);
        **shared = (struct backlog_consumer){.kafka = kafka, .shared = shared};
    }
    (*shared)->users++;
    return *shared;
}

void backlog_consumer_retire(struct backlog_consumer *consumer)
{
    if (consumer->shared)
        *TAKE_PTR(consumer->shared) = NULL;
}

void backlog_consumer_tend(struct backlog_consumer *consumer, int64_t close_ms)
{
    if (consumer && consumer->users > 0) {
        rd_kafka_poll(consumer->kafka, 0);
    } else if (consumer) {
        backlog_consumer_retire(consumer);
        daemon_kafka_destroy(consumer->kafka, close_ms);
        free(consumer);
    }
}

void backlog_consumer_release(struct backlog_consumer *consumer)
{
    if (--consumer->users == 0 && !consumer->shared)
        backlog_consumer_tend(consumer, 0);
}
