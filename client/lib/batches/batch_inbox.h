/* The `inbox` of a batch's record, which has a copy of each of the batch's records in NS.results. */
#pragma once

#include "client/lib/kafka/replay.h"

/* NO_INBOX also if the record was rewritten by a client that knows no inboxes, and so names none in its jobs.
 */
int32_t batch_inbox_of(const json_t *record);

/* Notes the inbox in a new record, with the offset where it ends now. Blocks. */
int batch_inbox_add(const struct sync_kafka *kafka, json_t *record, int32_t partition, struct error *error);

/* Says that the record's `sender` uses its inbox, if it has one. False if memory ran out. */
bool batch_inbox_confirm(json_t *record);

void batch_inbox_drop(json_t *record);

/* Returns 0 if the record's inbox was re-created, or has had no record although one is long due. Blocks. */
int batch_inbox_is_in_use(const struct sync_kafka *kafka, const json_t *record, struct error *error);

/* Returns 1 if the record has an inbox in use, and Kafka has deleted neither copies nor results. Blocks. */
int batch_inbox_is_intact(const struct sync_kafka *kafka, const json_t *record, struct error *error);

/* Adds the record's result topics to the replay. With `from_inbox`, the inbox stands for NS.results. */
int batch_inbox_replay_results(struct replay *replay, const json_t *record, bool from_inbox,
                               struct error *error);
