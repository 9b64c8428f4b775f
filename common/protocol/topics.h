/* The topics of a namespace, and the headers of their records. */
#pragma once

enum topic {
    TOPIC_JOBS,
    TOPIC_BULK,
    TOPIC_CONTROL,
    TOPIC_RESULTS,
    TOPIC_EVENTS,
    TOPIC_COUNT,
    JOB_TOPIC_COUNT = TOPIC_RESULTS,
};

enum {
    TOPIC_NAME_SIZE = 250, /* Kafka's bound, and a NUL */
    MAX_ECHOED_HEADER_BYTES = 256,
};

#define HEADER_ID "sandq-id"
#define HEADER_BATCH "sandq-batch"
#define HEADER_STATUS "sandq-status"

/* These are copied from a job's record to its result's. A client finds its results by the second. */
#define HEADER_TRACEPARENT "traceparent"
#define HEADER_CORRELATION "sandq-correlation"

struct topic_names {
    char of[TOPIC_COUNT][TOPIC_NAME_SIZE];
    char inboxes[TOPIC_NAME_SIZE]; /* see inbox.h. A cluster also works without this topic */
};

void topic_names_init(struct topic_names *names, const char *namespace);
