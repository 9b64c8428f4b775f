/*
 * The settings that a new topic gets, and the search for the best ones that a broker allows.
 *
 * A managed Kafka refuses a topic as a whole, in words of its own. So the search reads no message: it finds a
 * plain topic that the broker would create, and then moves each setting as near to its wanted value as the
 * broker allows. client/python/sandq/_kafka/topics.py does the same.
 */
#pragma once

#include "common/config/settings.h"

#include <librdkafka/rdkafka.h>

enum {
    /* With these counts, a confirmed record outlives any one broker, and writing goes on without it. */
    SAFE_REPLICAS = 3,
    SAFE_IN_SYNC_REPLICAS = 2,

    BROKERS_DEFAULT = -1, /* as the value of any setting */
    PLAN_TEXT_SIZE = 24,
};

enum plan_setting {
    PLAN_REPLICAS,
    PLAN_PARTITIONS,
    PLAN_IN_SYNC_REPLICAS,
    PLAN_COMPACTION, /* 1 stands for cleanup.policy=compact */
    PLAN_MESSAGE_BYTES,
    PLAN_SEGMENT_MS,
    PLAN_RETENTION_MS,
    PLAN_SETTING_COUNT,
    PLAN_FIRST_CONFIG = PLAN_IN_SYNC_REPLICAS, /* from here on, each is a property of the topic */
};

struct topic_plan {
    int64_t of[PLAN_SETTING_COUNT];
};

/* Asks the broker to create the topic, or only whether it would. Returns the broker's answer. */
typedef rd_kafka_resp_err_t topic_request_fn(void *context, const struct topic_plan *plan, bool is_trial);

struct topic_search {
    const struct settings *settings;
    topic_request_fn *request;
    void *context;

    struct topic_plan wanted;  /* the search lowers its replicas to what a small cluster has */
    struct topic_plan created; /* set on success */
};

/* What a topic of jobs, results or events wants. Other topics start from this. */
struct topic_plan topic_plan_wanted(const struct settings *settings);

/* Returns no error once it has created the topic, or else the answer that ended the search. */
rd_kafka_resp_err_t topic_plan_create(struct topic_search *search);

/* Whether other settings may get another answer. */
bool topic_plan_is_refusal(rd_kafka_resp_err_t answer);

const char *plan_setting_name(enum plan_setting setting);
void plan_setting_format(enum plan_setting setting, int64_t value, char text[PLAN_TEXT_SIZE]);

/* Appends what the topic has instead of a wanted setting, and what follows from that. */
void topic_plan_explain(struct buffer *text, const struct topic_search *search, enum plan_setting setting);
