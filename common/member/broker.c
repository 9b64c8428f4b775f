#include "common/member/broker.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/kafka/admin.h"
#include "common/log/log.h"
#include "common/loop/offload.h"

enum {
    PROBE_TIMEOUT_MS = 3000,
    PROBE_WHILE_UP_MS = 2000,
    PROBE_WHILE_DOWN_MS = 200,
    COMPLAINT_MS = 10000,
};

struct broker {
    const struct settings *settings;
    const struct broker_hooks *hooks;
    void *context;

    struct producer *producer;
    size_t loans;

    struct offload *probe;
    struct trigger *next_probe;
    struct error probe_error; /* the probe's thread writes these three */
    bool probe_passed;
    int probed_partition_counts[TOPIC_COUNT];

    bool is_up, is_out_of_reach;
    size_t job_partition_count;
    double answered_ms;
    struct error trouble;
    double next_complaint_ms;
};

static void probe(void *context)
{
    struct broker *broker = context;
    broker->probe_passed =
        kafka_ensure_topics(producer_handle(broker->producer), broker->settings, PROBE_TIMEOUT_MS,
                            broker->probed_partition_counts, &broker->probe_error) == 0;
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
    broker->job_partition_count = 0;
    for (int i = 0; i < JOB_TOPIC_COUNT; i++)
        broker->job_partition_count += (size_t)broker->probed_partition_counts[i];
    if (!was_up || !broker->is_up)
        producer_forgive_wait(broker->producer);
    bool stalled = producer_is_stalled(broker->producer);
    if (broker->loans == 0)
        producer_renew_if_worn(broker->producer);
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
        .probe = offload_new(base, probe, on_probed, made),
        .next_probe = trigger_new(base, start_probe, made),
    };
    if (producer_new(base, settings, &made->producer, error) < 0) {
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
    producer_destroy(broker->producer);
    trigger_destroy(broker->next_probe);
    free(broker);
}

void broker_produce(struct broker *broker, const struct outgoing *record, struct delivery *delivery)
{
    producer_send(broker->producer, record, broker->hooks->now_ms(broker->context), delivery);
}

rd_kafka_t *broker_lend(struct broker *broker)
{
    broker->loans++;
    return producer_handle(broker->producer);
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

int broker_check_health(const struct broker *broker, struct error *error)
{
    if (broker->is_up)
        return 0;
    *error = broker->trouble;
    return -error->number;
}
