/* What a client knows of the batches that it is sending. The other modules of this folder share it. */
#pragma once

#include "client/lib/batches/batch_topic.h"
#include "client/lib/batches/job_index.h"
#include "client/lib/transport/transport.h"
#include "common/base/digest.h"

#include <sys/queue.h>

struct recorded_batch {
    SLIST_ENTRY(recorded_batch) link;
    struct batch_key key;
    json_t *record;              /* as this client means it to be */
    struct stored_batch stored;  /* as NS.batches has it */
    char mark[SENDER_MARK_SIZE]; /* of this client's jobs */
    bool is_changed;             /* `record` is due to be written before the next job */
    bool is_owned;               /* this client has written the record */
    bool needs_check;            /* another client may have written the record since */
    bool is_superseded;
    uint64_t sent;          /* jobs that this client has sent */
    struct job_index index; /* jobs that earlier clients have sent */
    bool was_unfinished;    /* when this client took it over */
    bool has_read_results, has_earlier_results;
};

struct batch_recording {
    const struct settings *settings;
    struct transport *transport;
    struct topic_names topics;
    struct batch_topic batch_topic; /* opened for the first batch */
    bool resumes;
    bool has_ended;
    char token[TOKEN_TEXT_SIZE]; /* names this client in the records that it writes */
    SLIST_HEAD(, recorded_batch) batches;
    size_t batch_count;
    uint64_t in_flight;                   /* jobs that Kafka has neither taken nor refused */
    struct recorded_batch *newly_started; /* its record does not name its first job yet */
    int saved_fd; /* a temporary file of results whose jobs are not submitted yet, or -1 */
    uint64_t saved_size;
};

static inline struct recorded_batch *recording_find(const struct batch_recording *recording, struct slice key)
{
    struct recorded_batch *batch = SLIST_FIRST(&recording->batches);
    while (batch && !slice_equal(batch_key_slice(&batch->key), key))
        batch = SLIST_NEXT(batch, link);
    return batch;
}

static inline bool is_recording(const struct batch_recording *recording)
{
    return recording && !recording->has_ended;
}
