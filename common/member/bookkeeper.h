/*
 * Counts the results that a member has published: for good, for /metrics, and for a second at a time, which
 * it then adds to the cluster's history in Redis. A job itself costs Redis nothing.
 */
#pragma once

#include "common/metrics/sample.h"
#include "common/redis/store.h"

struct bookkeeper;

struct bookkeeper *bookkeeper_new(struct event_base *base, struct store *store);

/* Accepts NULL. */
void bookkeeper_destroy(struct bookkeeper *bookkeeper);

/*
 * For a result whose job Redis has let go of, so that no other member will publish it again. Accepts a NULL
 * sample.
 */
void bookkeeper_count(struct bookkeeper *bookkeeper, const struct sample *sample);

/* Does not wait for the second to end. */
void bookkeeper_report(struct bookkeeper *bookkeeper);

void bookkeeper_expose(const struct bookkeeper *bookkeeper, struct buffer *text);
