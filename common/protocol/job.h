/* A job: one record, parsed and validated. */
#pragma once

#include "common/base/buffer.h"
#include "common/protocol/limits.h"
#include "common/protocol/ops.h"
#include "common/protocol/topics.h"

enum {
    PROTOCOL_VERSION = 1,
    JOB_NO_DEADLINE = 0,
};

#define DEFAULT_TENANT "default"
#define DEFAULT_LANGUAGE "python"

/* Where a job's record is in Kafka. This identifies the job. */
struct source {
    char topic[TOPIC_NAME_SIZE];
    int32_t partition;
    int64_t offset;
    int64_t timestamp;
};

json_t *source_to_json(const struct source *source);

/* How long ago the record was produced; 0 if it does not say. */
static inline double source_age_ms(const struct source *source, int64_t now_ms)
{
    return source->timestamp > 0 ? (double)(now_ms - source->timestamp) : 0;
}

/* Slices point into `document`, and are absent where the job has none. */
struct job {
    struct source source;
    json_t *document;
    const struct op *op; /* NULL only in a job that was refused */

    struct buffer id_json; /* the original text, since jansson would change some numbers */
    struct buffer meta_json;
    struct buffer target_json; /* only where `target` is a number */
    struct slice id;           /* as a record's key or header */
    struct slice batch;
    struct slice tenant;
    struct slice session; /* generated for a session.create that names none */
    const char *reply_to;

    bool may_create;
    int64_t deadline_ms;
    int max_attempts;
    struct limits limits; /* those that the job names */
};

#define AUTO_JOB CLEANUP(job_release)

void job_release(struct job *job);

/* A field, or NULL where it is absent or null. */
json_t *job_field(const struct job *job, const char *name);

/* These read a field of one type. They give NULL, an absent slice, `otherwise` or false where it has none. */
const char *job_string(const struct job *job, const char *name);
struct slice job_slice(const struct job *job, const char *name);
int64_t job_int64(const struct job *job, const char *name, int64_t otherwise);
bool job_is_true(const struct job *job, const char *name);

/* The tenant that the job names, else the default one. */
struct slice job_tenant(const struct job *job);

enum {
    DERIVED_NAME_SIZE = 37,
};

/* A UUID that is the same wherever and whenever it is derived from `seed` for this purpose. */
void job_derive_name(const char *purpose, struct slice seed, char text[DERIVED_NAME_SIZE]);

/* The name of the session that session.create gives for this key. */
void session_of_reuse_key(struct slice reuse_key, char name[DERIVED_NAME_SIZE]);

/* Whether the job's operation has any of the traits. */
static inline bool job_has_trait(const struct job *job, unsigned traits)
{
    return job->op && (job->op->traits & traits);
}

/* Whether the job works on one session, rather than on a fresh sandbox or on the cluster. */
static inline bool job_is_in_session(const struct job *job)
{
    return job->session.data && !job_has_trait(job, OP_ASKS_CLUSTER | OP_NO_SANDBOX);
}
