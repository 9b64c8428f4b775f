#include "common/member/event_publisher.h"

#include "common/alloc/alloc.h"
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
    struct event_publisher *event_publisher;
    size_t size;
};

bool event_publisher_has_room(const struct event_publisher *event_publisher)
{
    return event_publisher->count < ROOMY_EVENTS && event_publisher->bytes < ROOMY_BYTES;
}

static void complain(struct event_publisher *event_publisher, const char *reason)
{
    if (clock_monotonic_ms() < event_publisher->next_complaint_ms)
        return;
    event_publisher->next_complaint_ms = clock_monotonic_ms() + COMPLAINT_MS;
    log_warning("dropping events for %s: %s", event_publisher->topic, reason);
}

static void on_delivery(struct delivery *delivery, rd_kafka_resp_err_t failure)
{
    AUTO_FREE struct cry *cry = (struct cry *)delivery;
    struct event_publisher *event_publisher = cry->event_publisher;
    event_publisher->bytes -= cry->size;
    if (--event_publisher->count == 0)
        trigger_soon(event_publisher->emptied);
    if (failure)
        complain(event_publisher, rd_kafka_err2str(failure));
}

void event_publisher_publish(struct event_publisher *event_publisher, const struct event_record *record)
{
    if (event_publisher->count >= MAX_EVENTS || event_publisher->bytes >= MAX_BYTES) {
        complain(event_publisher, "Kafka does not keep up");
        return;
    }
    struct cry *cry = NEW(struct cry);
    *cry = (struct cry){{.report = on_delivery}, event_publisher, record->value.size};
    event_publisher->count++;
    event_publisher->bytes += cry->size;
    struct outgoing outgoing = {
        .topic = event_publisher->topic,
        .key = record->key,
        .value = record->value,
        .is_copied = true,
        .id = record->id,
        .batch = record->batch,
        .traceparent = record->traceparent,
        .correlation = record->correlation,
    };
    broker_produce(event_publisher->broker, &outgoing, &cry->delivery);
}
