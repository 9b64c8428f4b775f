/*
 * Keeps a librdkafka handle supplied with the token in kafka-token-file, from a thread of its own.
 *
 * librdkafka's own refresh comes once, late in the token's life, and ten seconds after a failure. That misses
 * a token that is revoked or has no known expiry, so the thread reads the file twice a second instead.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"

#include <librdkafka/rdkafka.h>

#define EXTENSIONS_PROPERTY "sasl.oauthbearer.extensions"

struct token_refresher;

/* Prepares `conf` for one handle. `extensions` is that property's value, or NULL. */
int token_refresher_new(const char *path, const char *extensions, rd_kafka_conf_t *conf,
                        struct token_refresher **refresher, struct error *error);

/* On success the handle takes the refresher, and ends it when the handle is destroyed. */
int token_refresher_start(struct token_refresher **refresher, rd_kafka_t *handle, struct error *error);

/* For a refresher that has not started. Destroy its handle first. */
void token_refresher_free(struct token_refresher *refresher);
DEFINE_CLEANUP(struct token_refresher *, token_refresher_free)
