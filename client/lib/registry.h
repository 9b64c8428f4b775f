/* The topic NS.batches. Every call blocks. */
#pragma once

#include "client/lib/batch_record.h"
#include "client/lib/replay.h"

struct registry {
    struct survey survey;
    char topic[TOPIC_NAME_SIZE];
};

/* Start zeroed, and close it also after a failure. */
int registry_open(struct registry *registry, const struct settings *settings, struct error *error);
void registry_close(struct registry *registry);

/* Creates the topic if it is missing. -ENOENT if the settings forbid that, and -EACCES if Kafka does. */
int registry_ensure(const struct registry *registry, struct error *error);

/*
 * Replaces `*latest` with the key's last record, or with NULL for a tombstone, if there is one past `*ends`.
 * Then moves `*ends` on. Both start as NULL.
 */
int registry_refresh(const struct registry *registry, const struct batch_key *key, json_t **ends,
                     json_t **latest, struct error *error);

/* Returns once Kafka has the record. */
int registry_write(const struct registry *registry, const struct batch_key *key, const json_t *record,
                   struct error *error);
