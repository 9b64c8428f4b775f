/* The topic NS.batches. Every call blocks. */
#pragma once

#include "client/lib/batch_record.h"
#include "client/lib/replay.h"

struct registry {
    struct survey survey;
    char topic[TOPIC_NAME_SIZE];
};

/* What the topic says of one key, as far as it has been read. Start zeroed. */
struct registry_entry {
    json_t *record;      /* the one that counts; NULL if there is none */
    json_t *ends;        /* where reading goes on */
    bool has_stale_tail; /* a record that does not count comes after it */
};

void registry_entry_release(struct registry_entry *entry);

/* Start zeroed, and close it also after a failure. */
int registry_open(struct registry *registry, const struct settings *settings, struct error *error);
void registry_close(struct registry *registry);

/* Creates the topic if it is missing. -ENOENT if the settings forbid that, and -EACCES if Kafka does. */
int registry_ensure(const struct registry *registry, struct error *error);

/* Brings the entry up to date. -EPROTO if the key's last record cannot be read. */
int registry_refresh(const struct registry *registry, const struct batch_key *key,
                     struct registry_entry *entry, struct error *error);

/* Returns once Kafka has the record, and brings the entry up to date. -ESTALE if another one counts instead.
 */
int registry_write(const struct registry *registry, const struct batch_key *key, const json_t *record,
                   struct registry_entry *entry, struct error *error);
