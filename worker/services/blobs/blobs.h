/* Large content: the blob store, temporary files, and the rules for downloading URLs. */
#pragma once

#include "common/config/settings.h"
#include "worker/services/blobs/background_op.h"
#include "worker/services/blobs/spool.h"
#include "worker/services/network/rules.h"

struct blobs {
    const struct settings *settings;
    struct background_ops background_ops;
    struct spool_budget spool_budget;
    struct blob_store *store; /* NULL if there is none */
    struct blob_expiry *expiry;
    int64_t max_blob_bytes;
    struct network_rules fetch_rules;
    size_t uploads_without_slot;
    bool uses_curl;
};

/* No thread is started before the loop runs. */
int blobs_open(struct event_base *base, const struct settings *settings, struct blobs **blobs,
               struct error *error);

/* Every task has been destroyed by now. Accepts NULL. */
void blobs_close(struct blobs *blobs);

bool blobs_has_store(const struct blobs *blobs);

/* Starts the first deletion of expired blobs now, since a local worker may not live until it is due. */
void blobs_note_use(struct blobs *blobs);

/* Turns an error of the blob store or of a spool into a job's problem. Returns false. */
bool blobs_explain(const struct error *error, struct problem *problem);
