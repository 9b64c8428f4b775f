/* The batches that a client is sending: it keeps NS.batches ahead of their jobs. */
#pragma once

#include "client/lib/ledger.h"
#include "client/lib/registry.h"
#include "client/lib/spool.h"
#include "client/lib/transport.h"

struct batch {
    SLIST_ENTRY(batch) link;
    struct batch_key key;
    json_t *record;
    json_t *registry_ends; /* where the records after ours start; NULL until this client has written one */
    uint64_t sent;         /* by this client */
    struct ledger ledger;  /* by earlier ones */
    bool has_earlier_results;
};

struct recording {
    const struct settings *settings;
    struct transport *transport;
    struct topic_names topics;
    struct registry registry; /* opened for the first batch */
    bool resumes;
    bool has_ended;
    bool has_waited_for_stragglers;
    SLIST_HEAD(, batch) batches;
    size_t batch_count;
    uint64_t unsettled; /* jobs that Kafka has neither taken nor refused */
    struct spool spool;
};

void recording_destroy(struct recording *recording);

/* Finds or starts a batch. -ENOTSUP, which ends the recording, if it cannot be recorded. */
int recording_batch(struct recording *recording, struct batch_name name, struct batch **batch,
                    struct error *error);

struct batch *recording_find(const struct recording *recording, const struct batch_key *key);

/* Before a job is sent: makes sure that the stored record covers it. Fails as recording_batch(). */
int recording_cover(struct recording *recording, struct batch *batch, const struct outgoing *job,
                    struct error *error);

/* Writes each batch's size. No job may be unsettled. */
int recording_end(struct recording *recording, struct error *error);
