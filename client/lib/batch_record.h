/* What NS.batches says of one batch, and which jobs and results are the batch's. docs/batches.md has the
 * format. */
#pragma once

#include "common/protocol/job.h"
#include "common/protocol/json_text.h"
#include "common/protocol/shapes/parts.h"

struct batch_name {
    struct slice tenant, label;
};

struct batch_key {
    char bytes[sizeof "256::" + 2 * (size_t)MAX_LABEL_BYTES];
    size_t size;
};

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

/* False for a job that was sent before the batch began, after it ended, or to a topic that it does not use.
 */
bool batch_record_covers(const json_t *record, const struct source *source);

/* A result's `source`, without its timestamp. */
bool source_in(struct slice result, struct source *source);
