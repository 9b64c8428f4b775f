/* What the library knows of Kafka's records: where a job goes, and how a result is marked. */
#pragma once

#include "common/json/text.h"
#include "common/kafka/kafka.h"
#include "common/protocol/sender.h"
#include "common/protocol/topics.h"
#include "sandq/sandq.h"

enum topic topic_of_queue(enum sandq_queue queue);

/* The job's `reply_to`, or NULL unless that could be a topic's name. */
const char *reply_topic_of(const json_t *job);

struct slice header_of(const rd_kafka_message_t *record, const char *name);

bool is_labelled_result(const rd_kafka_message_t *record);

/* That of a job, or of a result's job. Zeroed if it names none. */
struct sender sender_of(const rd_kafka_message_t *record);
