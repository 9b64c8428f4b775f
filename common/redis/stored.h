/* The two things that Redis keeps as opaque bytes: a job's Kafka record, and its outcome. */
#pragma once

#include "common/protocol/result.h"

/* The headers that a result copies from its job. Each is absent if the job had none. */
struct echoed_headers {
    struct slice traceparent;
    struct slice correlation;
};

struct stored_record {
    struct source source;
    struct echoed_headers headers;
    struct slice value;
};

/* An outcome is a result as a Kafka record. An outcome without a status is an event. */
struct outcome {
    struct slice reply_topic; /* absent for the namespace's own result topic */
    struct slice key;
    struct slice id;
    struct slice batch;
    struct slice status;
    struct echoed_headers headers;
    struct slice value;
};

void stored_record_encode(const struct stored_record *record, struct buffer *bytes);
void outcome_encode(const struct outcome *outcome, struct buffer *bytes);

/* The slices point into `bytes`. Returns false if the bytes are cut short or of an unknown version. */
bool stored_record_decode(struct slice bytes, struct stored_record *record);
bool outcome_decode(struct slice bytes, struct outcome *outcome);

/* Decodes a record and parses its job. A record that cannot be decoded gives a problem, like a bad job. */
bool stored_record_parse(struct slice bytes, struct stored_record *record, struct job *job,
                         struct problem *problem);

/* Renders the result, cut to fit a record, and appends its encoded outcome. */
void outcome_encode_result(const struct job *job, const struct result *result,
                           const struct echoed_headers *headers, size_t max_record_bytes,
                           struct buffer *bytes);
