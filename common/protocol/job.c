#include "common/protocol/job.h"

#include "common/json/text.h"

#include <uuid/uuid.h>

/* Clients keep ids and session names that derive from this, so it must never change. */
UUID_DEFINE(uuid_space, 0x5a, 0x4d, 0x71, 0x0e, 0x93, 0x2c, 0x4b, 0x6f, 0xa1, 0x58, 0xc7, 0x3e, 0x0b, 0xd4,
            0x92, 0x17);

json_t *source_to_json(const struct source *source)
{
    return json_pack("{ss si sI sI}", "topic", source->topic, "partition", (int)source->partition, "offset",
                     (json_int_t)source->offset, "timestamp", (json_int_t)source->timestamp);
}

void job_release(struct job *job)
{
    json_decref(job->document);
    buffer_release(&job->id_json);
    buffer_release(&job->meta_json);
    buffer_release(&job->target_json);
    *job = (struct job){0};
}

json_t *job_field(const struct job *job, const char *name)
{
    return json_member(job->document, name);
}

const char *job_string(const struct job *job, const char *name)
{
    return json_member_string(job->document, name);
}

struct slice job_slice(const struct job *job, const char *name)
{
    return json_slice(job_field(job, name));
}

int64_t job_int64(const struct job *job, const char *name, int64_t otherwise)
{
    return json_int64(job_field(job, name), otherwise);
}

bool job_is_true(const struct job *job, const char *name)
{
    return json_is_true(job_field(job, name));
}

struct slice job_tenant(const struct job *job)
{
    return job->tenant.data ? job->tenant : slice_of(DEFAULT_TENANT);
}

void job_derive_name(const char *purpose, struct slice seed, char text[DERIVED_NAME_SIZE])
{
    uuid_t space, uuid;
    uuid_generate_sha1(space, uuid_space, purpose, strlen(purpose));
    uuid_generate_sha1(uuid, space, seed.data, seed.size);
    uuid_unparse_lower(uuid, text);
}

void session_of_reuse_key(struct slice reuse_key, char name[DERIVED_NAME_SIZE])
{
    job_derive_name("reuse_key", reuse_key, name);
}
