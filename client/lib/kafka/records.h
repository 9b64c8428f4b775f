/* Which topic a record goes to, and how to read a record's parts. */
#pragma once

#include "common/json/text.h"
#include "common/kafka/kafka.h"
#include "common/protocol/inbox.h"
#include "common/protocol/sender.h"
#include "common/protocol/topics.h"
#include "sandq/sandq.h"

DEFINE_CLEANUP(rd_kafka_message_t *, rd_kafka_message_destroy)
#define AUTO_RECORD CLEANUP(rd_kafka_message_destroy_at)

enum {
    SENDER_MARK_SIZE = sizeof SENDER_MARK + SENDER_TEXT_SIZE,
};

enum topic topic_of_queue(enum sandq_queue queue);

/* Returns JOB_TOPIC_COUNT if `name` is not a job topic. */
enum topic job_topic_named(const struct topic_names *topics, const char *name);

void batch_topic_name(const char *namespace, char name[TOPIC_NAME_SIZE]);

/* The job's `reply_to`, or NULL unless that could be a topic's name. */
const char *reply_topic_of(const json_t *job);

struct slice value_of(const rd_kafka_message_t *record);
struct slice header_of(const rd_kafka_message_t *record, const char *name);

bool is_labelled_result(const rd_kafka_message_t *record);

/* Whether the record is an inbox's copy of a result that was too large to be copied. */
bool is_empty_copy(const rd_kafka_message_t *record);

/* The sender that a job's or a result's record names. Zeroed if it names none. */
struct sender sender_of(const rd_kafka_message_t *record);
