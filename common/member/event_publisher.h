/*
 * Takes events to their topic, as far as that goes: they are neither recorded nor sent again. Few are under
 * way at a time, so that a result never waits behind many.
 */
#pragma once

#include "common/member/broker.h"
#include "common/protocol/event.h"

/* Set the first three, and zero the rest. It outlives the broker. */
struct event_publisher {
    struct broker *broker;
    struct trigger *emptied; /* run when nothing is under way any more */
    char topic[TOPIC_NAME_SIZE];

    size_t count, bytes;
    double next_complaint_ms;
};

/* Whether output, which can wait, should be sent now. */
bool event_publisher_has_room(const struct event_publisher *event_publisher);

/* Drops the event, with a line in the log, if far too many are under way. */
void event_publisher_publish(struct event_publisher *event_publisher, const struct event_record *record);
