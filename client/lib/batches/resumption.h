/* Taking over a batch from an earlier client: which of its jobs Kafka has, and their results. */
#pragma once

#include "client/lib/batches/batch_state.h"

/*
 * Loads the batch's record and indexes its jobs, if NS.batches has it, and fences an unfinished sender.
 * -ENODATA if Kafka has deleted some jobs, and -ESTALE if another client has just begun to send the batch.
 */
int resumption_find_jobs(struct batch_recording *recording, struct recorded_batch *batch,
                         struct error *error);

/*
 * Reads the results so far. -ENODATA if Kafka no longer has the job of one. With `keeps`, the results are
 * saved, and the transport brings the later ones.
 */
int resumption_find_results(struct batch_recording *recording, struct recorded_batch *batch, bool keeps,
                            struct error *error);

/* Returns 1 with the number of the job that awaits another client's result, or saves or drops the result. */
int resumption_offer(struct batch_recording *recording, struct slice result, uint64_t *number,
                     struct error *error);

/* Reads the job's result into `result` if it was saved. Otherwise the pending job `number` waits for it. */
int resumption_await(const struct batch_recording *recording, struct indexed_job *entry, uint64_t number,
                     struct buffer *result, struct error *error);
