/* Which client sends a batch: the one that wrote the record that counts. Every call but the last may block.
 */
#pragma once

#include "client/lib/recording.h"

/* -ESTALE, now and from then on, if another client has written the batch's record since this one read it. */
int ownership_check(const struct recording *recording, struct batch *batch, struct error *error);

/* Stores the batch's record as this client's. Fails as ownership_check() does. */
int ownership_write(const struct recording *recording, struct batch *batch, struct error *error);

/*
 * Puts a record of the batch's new epoch in each partition of its job topics, and adds their offsets to the
 * batch's record. Jobs of earlier senders that come after those are void: see common/protocol/sender.h.
 */
int ownership_fence(const struct recording *recording, struct batch *batch, struct error *error);

/* Takes in a record of NS.batches that has just been written. */
void ownership_observe(const struct recording *recording, struct slice key, struct slice text);
