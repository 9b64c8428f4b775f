#include "common/member/event_publisher.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/protocol/inbox.h"

enum {
    ROOMY_EVENTS = 4096,
    ROOMY_BYTES = 2 << 20,
    MAX_EVENTS = 32768, /* with the outbox's, well below the most that librdkafka queues */
    MAX_BYTES = 24 << 20,
};

struct event_delivery {
    struct delivery delivery;
    struct event_publisher *publisher;
    const char *topic;
    size_t size;
};

bool event_publisher_has_room(const struct event_publisher *publisher)
{
    return publisher->count < ROOMY_EVENTS && publisher->bytes < ROOMY_BYTES;
}

static void warn(struct event_publisher *publisher, const char *topic, const char *reason)
{
    log_warning_throttled(&publisher->next_warning_ms, "dropping events for %s: %s", topic, reason);
}

static void on_delivery(struct delivery *delivery, rd_kafka_resp_err_t failure)
{
    AUTO_FREE struct event_delivery *event = (struct event_delivery *)delivery;
    struct event_publisher *publisher = event->publisher;
    publisher->bytes -= event->size;
    if (--publisher->count == 0)
        trigger_soon(publisher->emptied);
    if (failure)
        warn(publisher, event->topic, rd_kafka_err2str(failure));
}

static void produce(struct event_publisher *publisher, const struct event_record *record, const char *topic,
                    const int32_t *partition)
{
    struct event_delivery *event = NEW(struct event_delivery);
    *event = (struct event_delivery){{.report = on_delivery}, publisher, topic, record->value.size};
    publisher->count++;
    publisher->bytes += event->size;
    struct outgoing_record outgoing = {
        .topic = topic,
        .partition = partition,
        .content = {.key = record->key,
                    .value = record->value,
                    .id = record->id,
                    .batch = record->batch,
                    .headers = {record->traceparent, record->correlation}},
        .is_copied = true,
    };
    broker_produce(publisher->broker, &outgoing, &event->delivery);
}

void event_publisher_publish(struct event_publisher *publisher, const struct event_record *record)
{
    if (publisher->count >= MAX_EVENTS || publisher->bytes >= MAX_BYTES) {
        warn(publisher, publisher->topic, "Kafka does not keep up");
        return;
    }
    struct inbox inbox = inbox_in(record->correlation);
    if (inbox.takes_events)
        produce(publisher, record, publisher->inbox_topic, &inbox.partition);
    produce(publisher, record, publisher->topic, NULL);
}
