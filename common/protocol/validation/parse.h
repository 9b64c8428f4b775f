/* Turns a record into a job, and checks it against the shape of its operation. */
#pragma once

#include "common/protocol/job.h"

/*
 * False, with the problem, if the record is not a valid job. Either way, `job` gets all that could be read of
 * the fields that a result echoes, and must be released. An absent `record` is a tombstone.
 */
bool job_parse(struct slice record, const struct source *source, size_t max_record_bytes, struct job *job,
               struct problem *problem);
