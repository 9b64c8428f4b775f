/* A batch belongs to the client that wrote its current record. Only ownership_observe() never blocks. */
#pragma once

#include "client/lib/batches/batch_state.h"

/* -ESTALE, now and from then on, if another client has written the batch's record since this one read it. */
int ownership_check(const struct batch_recording *recording, struct recorded_batch *batch,
                    struct error *error);

/* Stores the batch's record as this client's. Fails as ownership_check() does. */
int ownership_write(const struct batch_recording *recording, struct recorded_batch *batch,
                    struct error *error);

/*
 * Writes a job of the batch's new epoch to each partition of its job topics, and adds their offsets to the
 * batch's record. Earlier senders' jobs after those offsets are void: see common/protocol/sender.h.
 */
int ownership_fence(const struct batch_recording *recording, struct recorded_batch *batch,
                    struct error *error);

/* Notes a new record of NS.batches, so that the next job checks the owner first. */
void ownership_observe(const struct batch_recording *recording, struct slice key, struct slice text);
