/* session.*, and the operations on the whole cluster. */
#include "common/protocol/validation/fields.h"

static const double max_ttl_ms = 10 * 365 * 86400e3;

static const char *check_ttl(const json_t *value)
{
    if (slice_is(json_slice(value), "never") ||
        (shape_is_integer(value) && json_number_value(value) >= 1 && json_number_value(value) <= max_ttl_ms))
        return NULL;
    return "must be \"never\", or an integer from 1 to 315360000000 (ten years)";
}

static const char *check_create(const json_t *job)
{
    return shape_has(job, "session") && shape_has(job, "reuse_key") ? "has both session and reuse_key" : NULL;
}

static const char *check_cancel(const json_t *job)
{
    bool has_target =
        shape_has(job, "target") || shape_has(job, "target_batch") || shape_has(job, "target_source");
    return has_target ? NULL : "needs target, target_batch or target_source";
}

static const struct shape ttl = {SHAPE_ANY, .check = check_ttl};

const struct shape session_create_shape = {
    SHAPE_OBJECT,
    .members = {job_members,
                MEMBERS(OPTIONAL("reuse_key", &label_shape), OPTIONAL("language", &language_shape),
                        OPTIONAL("files", &files_shape), OPTIONAL("ttl_ms", &ttl))},
    .check = check_create,
};

const struct shape session_get_shape = SESSION_JOB();
const struct shape session_destroy_shape = SESSION_JOB();
const struct shape session_kill_shape = SESSION_JOB();

const struct shape session_renew_shape = SESSION_JOB(MEMBERS(OPTIONAL("ttl_ms", &ttl)));

const struct shape session_list_shape = {
    SHAPE_OBJECT,
    .members = {job_members, MEMBERS(OPTIONAL("cursor", SHAPE(SHAPE_C_TEXT, .most = 1024)),
                                     OPTIONAL("limit", SHAPE(SHAPE_INTEGER, .least = 1, .most = 1000)))},
};

const struct shape cluster_status_shape = {SHAPE_OBJECT, .members = {job_members}};

static const struct shape source = {
    SHAPE_OBJECT,
    .members = {MEMBERS(
        REQUIRED("topic", &topic_shape), REQUIRED("partition", SHAPE(SHAPE_INTEGER, .most = INT32_MAX)),
        REQUIRED("offset", &count_shape), OPTIONAL("timestamp", SHAPE(SHAPE_INTEGER, .least = -1)))},
};

const struct shape cancel_shape = {
    SHAPE_OBJECT,
    .members = {job_members, MEMBERS(OPTIONAL("target", &id_shape), OPTIONAL("target_batch", &label_shape),
                                     OPTIONAL("target_source", &source))},
    .check = check_cancel,
};
