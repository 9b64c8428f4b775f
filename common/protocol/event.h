/* Events as text. Pure functions. */
#pragma once

#include "common/protocol/verdict.h"

enum event_stream {
    EVENT_STDOUT,
    EVENT_STDERR,
    EVENT_STREAM_COUNT,
};

/* An event as a Kafka record. What it does not have is absent. */
struct event_record {
    struct slice key;
    struct slice id;
    struct slice batch;
    struct slice traceparent;
    struct slice correlation;
    struct slice value;
};
