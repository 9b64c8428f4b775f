/* Deletes expired objects from the blob store at intervals. Every worker does this. */
#pragma once

#include "worker/services/blobs/background_op.h"
#include "worker/services/blobs/store/blob_store.h"

struct sweeper;

struct sweeper *expiry_new(struct background_ops *ops, struct blob_store *store);

/* Accepts NULL. */
void expiry_destroy(struct sweeper *sweeper);

/* Starts the first pass now, since a local worker may not live until it is due. */
void sweeper_note_use(struct sweeper *sweeper);
