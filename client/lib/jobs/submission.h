/* Sends jobs, and waits for their results. Each deadline is on the monotonic clock, and none if negative. */
#pragma once

#include "client/lib/jobs/pending_job.h"

/* Returns 1 once the job is sent, or 0 at the deadline. */
int submission_send(sandq_client *client, enum sandq_queue queue, struct slice job, double deadline,
                    struct pending_job **pending);

/* Returns 1 once the job has its result, or 0 at the deadline. */
int submission_await(sandq_client *client, const struct pending_job *pending, double deadline);

/* Waits until Kafka has taken or refused every job of the recorded batches. */
int submission_flush_batches(sandq_client *client);
