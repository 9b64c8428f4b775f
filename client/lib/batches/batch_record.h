/* A batch's record, and which jobs belong to the batch. docs/reference/protocol.md has the format. */
#pragma once

#include "client/lib/kafka/records.h"
#include "common/protocol/job.h"
#include "common/protocol/validation/fields.h"

struct batch_name {
    struct slice tenant, label;
};

struct batch_key {
    char bytes[sizeof "256::" + 2 * (size_t)MAX_LABEL_BYTES];
    size_t size;
};

/* False if the job has no label, or a label or tenant that is not valid. `name` points into `object`. */
bool batch_name_in(const json_t *object, struct batch_name *name);

/* `tenant` may be NULL. */
int batch_name_make(const char *tenant, const char *label, struct batch_name *name, struct error *error);

struct batch_key batch_key_of(struct batch_name name);

/* The key of a job's or a result's batch, found without parsing the rest. Empty if there is no batch. */
struct batch_key batch_key_in(struct slice text);

bool batch_key_matches(const struct batch_key *key, struct slice job_or_result);

static inline struct slice batch_key_slice(const struct batch_key *key)
{
    return (struct slice){key->bytes, key->size};
}

/* A record without topics or a size, or NULL. */
json_t *batch_record_new(struct batch_name name, struct error *error);

/* NULL for a text that is no record, or is of a later version. */
json_t *batch_record_parse(struct slice text, struct error *error);

/* Whether the records describe one batch, rather than two uses of a label. */
bool batch_record_is_same(const json_t *record, const json_t *other);

/* Gives the Unix time of the batch's start. Returns false, and leaves `wall_ms` alone, if the record has
 * none. */
bool batch_record_started_at(const json_t *record, int64_t *wall_ms);

/* How many jobs the batch has. Negative while that is not known. */
int64_t batch_record_size(const json_t *record);

/* Whether `record` replaces `current`, which may be NULL. Of two senders' equal revisions, the first wins. */
bool batch_record_replaces(const json_t *record, const json_t *current);

/* Counts how often a client has taken the batch over from an unfinished sender. */
int64_t batch_record_epoch(const json_t *record);

/* The end of the correlation header of the jobs that are sent under this record. */
void batch_record_format_mark(const json_t *record, char mark[SENDER_MARK_SIZE]);

/* Whether the sender is one of this batch's, in any epoch. */
bool batch_record_has_sender(const json_t *record, const struct sender *sender);

/* Notes where the record's epoch begins: for each job topic, an offset in each partition. */
int batch_record_add_fence(json_t *record, json_t *offsets_by_topic, struct error *error);

/*
 * Whether a job with the batch's tenant and label is part of the batch. It is not if it was sent before the
 * start, after the end, to another topic, by another use of the label, or by a fenced sender. `sender` is
 * zeroed for a job that names none.
 */
bool batch_record_covers(const json_t *record, const struct source *source, const struct sender *sender);

/* Parses a result's `source`. A missing timestamp is negative. */
bool source_in(struct slice result, struct source *source);

/* Whether the result says that its job came from a fenced sender, and was not run. */
bool is_superseded_result(struct slice result);
