/* Taking over a batch from an earlier client: which of its jobs Kafka has, and their results. */
#pragma once

#include "client/lib/recording.h"

/*
 * Fills in the batch's record and ledger, if NS.batches has it, and fences a sender that has not finished.
 * -ENODATA if Kafka has deleted some of it, and -ESTALE if another client has just begun to send it.
 */
int resumption_find_jobs(struct recording *recording, struct batch *batch, struct error *error);

/*
 * Reads the results that have come so far, and fails with -ENODATA at one whose job Kafka no longer has. With
 * `keeps` it spools them, and the transport brings the later ones.
 */
int resumption_find_results(struct recording *recording, struct batch *batch, bool keeps,
                            struct error *error);

/*
 * Takes in a result of any other client's job. Returns 1 with the number of a ticket that waits for it, and
 * else spools or drops it.
 */
int resumption_offer(struct recording *recording, struct slice result, uint64_t *number, struct error *error);
