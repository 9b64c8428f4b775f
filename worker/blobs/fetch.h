/* Downloads a URL into a spool. */
#pragma once

#include "worker/blobs/blobs.h"
#include "worker/network/resolver.h"

/* The errand is under way. */
struct errand *fetch_start(struct blobs *blobs, struct resolver *resolver, const char *url);

/* From one that has ended with no problem. */
struct spool *fetch_take_spool(struct errand *errand);
