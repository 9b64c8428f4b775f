/*
 * Bounds what librdkafka decompresses for a consumer.
 *
 * librdkafka bounds a fetch by its compressed size and then decompresses all of it, so 256 KiB can become
 * gigabytes, and it has no setting against that. The program therefore defines the three functions that
 * librdkafka calls in libzstd, zlib and liblz4. Each passes the call on, and fails it once a bound is passed.
 * librdkafka then delivers the batches before that one, reports an error at its offset, and fetches from
 * there again. Snappy is built into librdkafka, and cannot expand more than 22 times.
 */
#pragma once

#include "common/kafka/kafka.h"

/* A batch that expands to more than this is never delivered. */
size_t decompression_max_batch_bytes(const struct settings *settings);

enum decompression_bound {
    BOUND_EACH_BATCH,
    BOUND_EACH_FETCH, /* also leaves a partition's further batches to a later fetch, after a few MiB */
};

int decompression_configure(rd_kafka_conf_t *conf, const struct settings *settings,
                            enum decompression_bound bound, struct error *error);

/* Whether a consumer's error is about a batch that was not decompressed. The error has the batch's offset. */
bool decompression_has_failed(rd_kafka_resp_err_t error);
