/* Where the job topics start and end, and how far the dispatchers have finished them. Every call blocks. */
#pragma once

#include "client/lib/kafka/sync_kafka.h"

/* Unless a job is unfinished, a result that Kafka does not have by now will never come. */
enum job_state {
    JOB_UNFINISHED,
    JOB_FINISHED,
    JOB_DELETED,         /* its record is before the start of its partition */
    JOB_TOPIC_RECREATED, /* its record is past the end of its partition */
};

/* Opens a handle that can also read the dispatchers' commits. It never joins their group. */
int job_offsets_open(struct sync_kafka *kafka, const struct settings *settings, int timeout_ms,
                     struct error *error);

/* Adds a job topic's offsets to the object `by_topic`. */
int job_offsets_read(const struct sync_kafka *kafka, const char *topic, json_t *by_topic,
                     struct error *error);

/* Whether Kafka hides the dispatchers' commits from this client, so that no job ever seems finished. */
bool job_offsets_lack_commits(json_t *by_topic);

/* The job must have been in Kafka before the offsets were read. */
enum job_state job_offsets_state(const json_t *by_topic, const char *topic, int32_t partition,
                                 int64_t offset);
