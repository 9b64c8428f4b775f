/* Reads and writes the compacted topic NS.batches. Every call blocks. */
#pragma once

#include "client/lib/batches/batch_record.h"
#include "client/lib/kafka/replay.h"

struct batch_topic {
    struct sync_kafka kafka;
    char name[TOPIC_NAME_SIZE];
};

/* A batch's state in the topic, as far as the topic has been read. Start zeroed. */
struct stored_batch {
    json_t *record;      /* the current record, or NULL */
    json_t *ends;        /* where reading goes on */
    bool has_stale_tail; /* a record that lost to `record` comes after it */
};

void stored_batch_release(struct stored_batch *stored);

/* Start zeroed, and close `kafka` also after a failure. */
int batch_topic_open(struct batch_topic *batch_topic, const struct settings *settings, struct error *error);

/* Brings `stored` up to date. -EPROTO if the key's last record cannot be parsed. */
int batch_topic_refresh(const struct batch_topic *batch_topic, const struct batch_key *key,
                        struct stored_batch *stored, struct error *error);

/* Writes the record, and brings `stored` up to date. -ESTALE if another client's record has won. */
int batch_topic_write(const struct batch_topic *batch_topic, const struct batch_key *key,
                      const json_t *record, struct stored_batch *stored, struct error *error);
