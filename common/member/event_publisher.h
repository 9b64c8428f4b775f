/*
 * Publishes events at most once: they are neither recorded in Redis nor sent again. Few are under way at a
 * time, so that a result never waits behind many.
 */
#pragma once

#include "common/member/broker.h"
#include "common/protocol/event.h"

/* Set the first four fields, and zero the rest. The publisher must outlive the broker. */
struct event_publisher {
    struct broker *broker;
    struct trigger *emptied; /* run when nothing is under way any more */
    const char *topic, *inbox_topic;

    size_t count, bytes;
    double next_warning_ms;
};

/* Whether an event that can wait, such as a program's output, should be sent now. */
bool event_publisher_has_room(const struct event_publisher *publisher);

/* Also copies the event to its job's inbox. Drops it, with a line in the log, if far too many are under way.
 */
void event_publisher_publish(struct event_publisher *publisher, const struct event_record *record);
