/* Deletes what has expired: blobs, the chunks of abandoned uploads, and receipts. Every worker sweeps. */
#pragma once

#include "worker/services/blobs/background_op.h"
#include "worker/services/blobs/store/blob_store.h"

struct sweeper;

struct sweeper *sweeper_new(struct background_ops *background_ops, struct store *store);

/* Accepts NULL. */
void sweeper_destroy(struct sweeper *sweeper);

/* Brings the first sweep forward: a local worker may not live until it is due. */
void sweeper_note_use(struct sweeper *sweeper);
