#include "dispatcher/fetch/batch_probe.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/loop/offload.h"
#include "common/member/broker.h"
#include "dispatcher/fetch/decompression.h"

#include <stdatomic.h>

enum {
    POLL_MS = 100,
    MAX_POLLS = 300,
};

DEFINE_CLEANUP(rd_kafka_message_t *, rd_kafka_message_destroy)

struct batch_probe {
    const struct settings *settings;
    batch_probe_fn *found;
    void *context;
    atomic_bool stopping;

    /* The thread has these while it runs. */
    struct offload *thread;
    struct suspect_batch batch;
    int64_t end;
    struct error error;
};

/* Returns 1 if a fetch at `offset` fails at the suspect batch, and 0 if it gives anything else. */
static int is_within_batch(struct batch_probe *probe, rd_kafka_topic_t *topic, int64_t offset)
{
    const struct suspect_batch *batch = &probe->batch;
    if (rd_kafka_consume_start(topic, batch->partition, offset) < 0)
        return error_set(&probe->error, EIO, "%s", rd_kafka_err2str(rd_kafka_last_error()));
    CLEANUP(rd_kafka_message_destroy_at) rd_kafka_message_t *message = NULL;
    for (int polls = 0; !message && polls < MAX_POLLS && !probe->stopping; polls++)
        message = rd_kafka_consume(topic, batch->partition, POLL_MS);
    rd_kafka_consume_stop(topic, batch->partition);
    if (!message)
        return error_set(&probe->error, ETIMEDOUT, "Kafka does not answer");
    return decompression_has_failed(message->err) && message->offset == batch->first_offset;
}

/* Doubles the step until an offset is outside the batch, and then bisects. */
static int find_end(struct batch_probe *probe, rd_kafka_topic_t *topic)
{
    int64_t inside = probe->batch.first_offset - 1, outside = INT64_MAX;
    for (int64_t step = 1; inside + 1 < outside; step *= outside == INT64_MAX ? 2 : 1) {
        int64_t offset = outside == INT64_MAX ? inside + step : inside + (outside - inside) / 2;
        int is_within = is_within_batch(probe, topic, offset);
        if (is_within < 0)
            return is_within;
        *(is_within ? &inside : &outside) = offset;
    }
    probe->end = outside;
    return 0;
}

static int open_consumer(const struct settings *settings, rd_kafka_t **consumer, struct error *error)
{
    static const struct kafka_property fixed[] = {
        /* A broker answers with one whole batch, however little is asked for. These are the least values. */
        {"message.max.bytes", "1000"},
        {"fetch.max.bytes", "1000"},
        {"max.partition.fetch.bytes", "1"},
        {"queued.min.messages", "1"},
        /* Every offset then gives an answer at once. */
        {"isolation.level", "read_uncommitted"},
        {"enable.partition.eof", "true"},
        {"auto.offset.reset", "error"},
        {NULL, NULL},
    };
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    if (daemon_kafka_conf_new(settings, RD_KAFKA_CONSUMER, &conf, error) < 0 ||
        decompression_configure(conf, settings, BOUND_EACH_BATCH, error) < 0 ||
        kafka_conf_set_all(conf, fixed, error) < 0)
        return -error->number;
    return kafka_open(settings, RD_KAFKA_CONSUMER, TAKE_PTR(conf), consumer, error);
}

static void query_kafka(void *context)
{
    struct batch_probe *probe = context;
    rd_kafka_t *consumer = NULL;
    if (open_consumer(probe->settings, &consumer, &probe->error) < 0)
        return;
    rd_kafka_topic_t *topic = alloc_checked(rd_kafka_topic_new(consumer, probe->batch.topic, NULL));
    find_end(probe, topic);
    rd_kafka_topic_destroy(topic);
    daemon_kafka_destroy(consumer, KAFKA_CLOSE_TIMEOUT_MS);
}

static void on_queried(void *context)
{
    struct batch_probe *probe = context;
    if (probe->error.number)
        log_warning("cannot examine a compressed batch of %s: %s", probe->batch.topic, probe->error.message);
    TAKE_AND_LEAVE(probe->found, NULL)(probe->context, probe->end);
}

bool batch_probe_start(struct batch_probe *probe, const struct suspect_batch *batch, batch_probe_fn *found,
                       void *context)
{
    if (offload_is_busy(probe->thread))
        return false;
    probe->batch = *batch;
    probe->end = batch->first_offset;
    probe->error.number = 0;
    if (!offload_start(probe->thread))
        return false;
    probe->found = found;
    probe->context = context;
    return true;
}

struct batch_probe *batch_probe_new(struct event_base *base, const struct settings *settings)
{
    struct batch_probe *probe = NEW(struct batch_probe);
    probe->settings = settings;
    probe->thread = offload_new(base, query_kafka, on_queried, probe);
    return probe;
}

void batch_probe_destroy(struct batch_probe *probe)
{
    probe->stopping = true;
    offload_destroy(probe->thread);
    if (probe->found)
        probe->found(probe->context, probe->batch.first_offset);
    free(probe);
}
