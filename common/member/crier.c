#include "common/member/crier.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"

enum {
    ROOMY_EVENTS = 4096,
    ROOMY_BYTES = 2 << 20,
    MAX_EVENTS = 32768, /* with the outbox's, well below the most that librdkafka queues */
    MAX_BYTES = 24 << 20,
    COMPLAINT_MS = 10000,
};

struct cry {
    struct delivery delivery;
    struct crier *crier;
    size_t size;
};

bool crier_has_room(const struct crier *crier)
{
    return crier->count < ROOMY_EVENTS && crier->bytes < ROOMY_BYTES;
}

static void complain(struct crier *crier, const char *reason)
{
    if (clock_monotonic_ms() < crier->next_complaint_ms)
        return;
    crier->next_complaint_ms = clock_monotonic_ms() + COMPLAINT_MS;
    log_warning("dropping events for %s: %s", crier->topic, reason);
}

static void on_delivery(struct delivery *delivery, rd_kafka_resp_err_t failure)
{
    AUTO_FREE struct cry *cry = (struct cry *)delivery;
    struct crier *crier = cry->crier;
    crier->bytes -= cry->size;
    if (--crier->count == 0)
        trigger_soon(crier->emptied);
    if (failure)
        complain(crier, rd_kafka_err2str(failure));
}

void crier_publish(struct crier *crier, const struct event_record *record)
{
    if (crier->count >= MAX_EVENTS || crier->bytes >= MAX_BYTES) {
        complain(crier, "Kafka does not keep up");
        return;
    }
    struct cry *cry = NEW(struct cry);
    *cry = (struct cry){{.report = on_delivery}, crier, record->value.size};
    crier->count++;
    crier->bytes += cry->size;
    struct outgoing outgoing = {
        .topic = crier->topic,
        .key = record->key,
        .value = record->value,
        .is_copied = true,
        .id = record->id,
        .batch = record->batch,
        .traceparent = record->traceparent,
        .correlation = record->correlation,
    };
    broker_produce(crier->broker, &outgoing, &cry->delivery);
}
