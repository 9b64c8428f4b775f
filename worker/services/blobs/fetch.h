/* Downloads a URL into a spool. */
#pragma once

#include "worker/services/blobs/blobs.h"
#include "worker/services/network/resolver.h"

/* Returns a background operation that is already under way. */
struct background_op *fetch_start(struct blobs *blobs, struct resolver *resolver, const char *url);

/* Takes the download from an operation that has ended with no problem. */
struct spool *fetch_take_spool(struct background_op *op);
