/* The batches that a client is sending: it keeps NS.batches ahead of their jobs. */
#pragma once

#include "client/lib/ledger.h"
#include "client/lib/registry.h"
#include "client/lib/spool.h"
#include "client/lib/transport.h"
#include "common/base/digest.h"

struct batch {
    SLIST_ENTRY(batch) link;
    struct batch_key key;
    json_t *record;               /* as this client means it to be */
    struct registry_entry stored; /* as NS.batches has it */
    char mark[SENDER_MARK_SIZE];  /* of this client's jobs */
    bool is_changed;              /* `record` is due to be written before the next job */
    bool is_claimed;              /* this client has written it */
    bool needs_check;             /* another client may have written it since */
    bool is_superseded;
    uint64_t sent;        /* by this client */
    struct ledger ledger; /* by earlier ones */
    bool was_unfinished;  /* when this client took it over */
    bool has_read_results, has_earlier_results;
};

struct recording {
    const struct settings *settings;
    struct transport *transport;
    struct topic_names topics;
    struct registry registry; /* opened for the first batch */
    bool resumes;
    bool has_ended;
    char token[TOKEN_TEXT_SIZE]; /* names this client in the records that it writes */
    SLIST_HEAD(, batch) batches;
    size_t batch_count;
    uint64_t unsettled;          /* jobs that Kafka has neither taken nor refused */
    struct batch *newly_started; /* has had its first job taken, and its record does not say so yet */
    struct spool spool;
};

void recording_destroy(struct recording *recording);

/*
 * Finds or starts a batch. -ENOTSUP, which ends the recording, if it cannot be recorded, and -ESTALE if
 * another client sends it.
 */
int recording_batch(struct recording *recording, struct batch_name name, struct batch **batch,
                    struct error *error);

struct batch *recording_find(const struct recording *recording, struct slice key);

/* Before a job is sent: makes sure that the stored record covers it. Fails as recording_batch(). */
int recording_cover(struct recording *recording, struct batch *batch, const struct outgoing *job,
                    struct error *error);

/* Kafka has taken one of the batch's jobs. */
void recording_note_taken(struct recording *recording, struct batch *batch, struct whereabouts whereabouts);

/* Stores where a batch's first job is, so that a client that resumes it notices a topic that was re-created.
 */
void recording_write_first_job(struct recording *recording);

/* Writes each batch's size. No job may be unsettled. -ESTALE if another client has taken one of them over. */
int recording_end(struct recording *recording, struct error *error);
