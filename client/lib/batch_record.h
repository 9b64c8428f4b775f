/* What NS.batches says of one batch, and which jobs and results are the batch's. docs/batches.md has the
 * format. */
#pragma once

#include "common/json/text.h"
#include "common/protocol/job.h"
#include "common/protocol/sender.h"
#include "common/protocol/validation/parts.h"

enum {
    SENDER_MARK_SIZE = sizeof SENDER_MARK + SENDER_TEXT_SIZE,
};

struct batch_name {
    struct slice tenant, label;
};

struct batch_key {
    char bytes[sizeof "256::" + 2 * (size_t)MAX_LABEL_BYTES];
    size_t size;
};

void batch_topic_name(const char *namespace, char name[TOPIC_NAME_SIZE]);

/* False if it has no label, or a label or tenant that the cluster refuses. `name` points into `object`. */
bool batch_name_in(const json_t *object, struct batch_name *name);

/* From C strings, of which `tenant` may be NULL. */
int batch_name_make(const char *tenant, const char *label, struct batch_name *name, struct error *error);

struct batch_key batch_key_of(struct batch_name name);

/* That of a job or a result, without parsing the rest of it. Empty if it has none. */
struct batch_key batch_key_in(struct slice text);

static inline struct slice batch_key_slice(const struct batch_key *key)
{
    return (struct slice){key->bytes, key->size};
}

/* A record without topics or a size, or NULL. */
json_t *batch_record_new(struct batch_name name, struct error *error);

/* NULL for a text that is no record, or is of a later version. */
json_t *batch_record_parse(struct slice text, struct error *error);

/* Whether they describe one batch, rather than two uses of a label. */
bool batch_record_is_same(const json_t *record, const json_t *other);

/* Negative while it is not known. */
int64_t batch_record_size(const json_t *record);

/* Whether `record` counts when it comes after `current`, which may be NULL. Of two rivals, the first does. */
bool batch_record_replaces(const json_t *record, const json_t *current);

/* How often a client has taken the batch over from one that had not finished. */
int64_t batch_record_epoch(const json_t *record);

/* The end of the correlation header of the jobs that are sent under this record. */
void batch_record_format_mark(const json_t *record, char mark[SENDER_MARK_SIZE]);

/* Whether the sender is one of this batch's, in any epoch. */
bool batch_record_has_sender(const json_t *record, const struct sender *sender);

/* Notes where the record's epoch begins: for each job topic, an offset in each partition. */
int batch_record_add_fence(json_t *record, json_t *offsets_by_topic, struct error *error);

/*
 * Whether a job with the batch's tenant and label is part of it. False for one that was sent before it began,
 * after it ended, to a topic that it does not use, by another use of the label, or by a sender that was
 * fenced. `sender` is zeroed for a job that names none.
 */
bool batch_record_covers(const json_t *record, const struct source *source, const struct sender *sender);

/* A result's `source`. Its timestamp is negative if it has none. */
bool source_in(struct slice result, struct source *source);

/* Whether the result says that its job came from a fenced sender, and was not run. */
bool is_superseded_result(struct slice result);
