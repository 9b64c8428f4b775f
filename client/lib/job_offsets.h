/* Where the job topics start and end, and how far the dispatchers have finished them. Every call blocks. */
#pragma once

#include "client/lib/survey.h"

/* What has become of a job. With any but the first, a result that Kafka does not have by now will not come.
 */
enum job_state {
    JOB_UNFINISHED,
    JOB_FINISHED,
    JOB_DELETED,         /* its record is before the start of its partition */
    JOB_TOPIC_RECREATED, /* its record is past the end of its partition */
};

/* Opens a survey that can also ask for the dispatchers' commits. It never joins their group. */
int job_offsets_open(struct survey *survey, const struct settings *settings, int timeout_ms,
                     struct error *error);

/* Adds a job topic's offsets to the object `by_topic`. */
int job_offsets_read(const struct survey *survey, const char *topic, json_t *by_topic, struct error *error);

/* Pure. The job must have been in Kafka before the offsets were read. */
enum job_state job_offsets_judge(const json_t *by_topic, const char *topic, int32_t partition,
                                 int64_t offset);
