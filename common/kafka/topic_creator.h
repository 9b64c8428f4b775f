/* Creates topics with the settings that Kafka allows, and warns once of each setting that it has refused. */
#pragma once

#include "common/json/text.h"
#include "common/kafka/kafka.h"
#include "common/kafka/topic_plan.h"

DEFINE_CLEANUP(rd_kafka_AdminOptions_t *, rd_kafka_AdminOptions_destroy)

struct topic_creator {
    rd_kafka_t *kafka;
    const struct settings *settings;
    int timeout_ms;   /* of each request */
    json_t *warnings; /* starts as NULL. Each warning's text is a key, and its topics are the value */
};

/* Succeeds too if another program has created the topic. It blocks. */
int topic_creator_create(struct topic_creator *creator, const char *name, const struct topic_plan *wanted,
                         struct error *error);

/* Gives the warnings, and frees them. */
void topic_creator_finish(struct topic_creator *creator);
