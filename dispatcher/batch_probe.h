/*
 * Finds out whether a batch that the consumer keeps failing to decompress can be read at all, and if not,
 * where it ends. librdkafka tells neither, so a consumer of its own fetches single batches around it, on a
 * thread.
 */
#pragma once

#include "common/config/settings.h"
#include "common/loop/loop.h"

struct batch_probe;

struct suspect_batch {
    const char *topic; /* lasts as long as the probe */
    int32_t partition;
    int64_t first_offset;
};

/* `end` is the offset after the batch, or its first if it can be read or Kafka has not answered. */
typedef void batch_probe_fn(void *context, int64_t end);

struct batch_probe *batch_probe_new(struct event_base *base, const struct settings *settings);

/* A question that is under way fails first. Accepts NULL. */
void batch_probe_destroy(struct batch_probe *probe);

/* Returns false while it is busy with another batch. The answer comes from the loop. */
bool batch_probe_start(struct batch_probe *probe, const struct suspect_batch *batch, batch_probe_fn *found,
                       void *context);
