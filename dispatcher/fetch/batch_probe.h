/*
 * Finds out whether a Kafka batch that the consumer keeps failing to decompress can be read at all, and if
 * not, where it ends. librdkafka tells neither, so a second consumer, on a thread, fetches batches around it.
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

/* `end` is the offset after the batch; or its first offset, if it can be read or Kafka has not answered. */
typedef void batch_probe_fn(void *context, int64_t end);

struct batch_probe *batch_probe_new(struct event_base *base, const struct settings *settings);

/* A probe that is under way fails first. */
void batch_probe_destroy(struct batch_probe *probe);

/* Returns false while another batch is being probed. `found` is called from the loop. */
bool batch_probe_start(struct batch_probe *probe, const struct suspect_batch *batch, batch_probe_fn *found,
                       void *context);
