/* file.*, mount.* and blob.*. */
#include "common/protocol/validation/fields.h"

enum {
    MAX_ATTACHMENTS = 100,
    MAX_EXPORTED_PATHS = 20,
    MAX_LISTED_ENTRIES = 10000,
};

static const char *check_write(const json_t *job)
{
    if (json_is_true(json_member(job, "append")) && shape_has(job, "offset"))
        return "has both append and offset";
    return shape_check_content(job);
}

static const char *check_normal(const json_t *value)
{
    const char *path = json_string_value(value);
    while (*path == '/') {
        size_t size = strcspn(++path, "/");
        if (size <= strlen("..") && strspn(path, ".") == size)
            break;
        if (*(path += size) == '\0')
            return NULL;
    }
    return "must be an absolute path with no '.', '..' or empty part";
}

static const char *check_distinct(const json_t *paths)
{
    for (size_t i = 0; i < json_array_size(paths); i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (json_equal(json_array_get(paths, i), json_array_get(paths, earlier)))
                return "names a path twice";
    return NULL;
}

static const char *check_put(const json_t *job)
{
    bool is_chunk = shape_has(job, "offset") || shape_has(job, "last");
    return is_chunk && !shape_has(job, "upload") ? "has offset or last, which need upload" : NULL;
}

static const struct shape_member path_members[] = {REQUIRED("path", &path_shape), {0}};
static const struct shape_member range_members[] = {
    OPTIONAL("offset", &count_shape), OPTIONAL("length", &count_shape), {0}};

static const struct shape attachment = {
    SHAPE_OBJECT,
    .members = {MEMBERS(REQUIRED("id", &id_shape),
                        REQUIRED("name", SHAPE(SHAPE_TEXT, .most = MAX_PATH_BYTES)),
                        OPTIONAL("mode", &mode_shape)),
                content_members},
    .check = shape_check_content,
};

static const struct shape exported_paths = {
    SHAPE_ARRAY,
    .least = 1,
    .most = MAX_EXPORTED_PATHS,
    .item = SHAPE(SHAPE_C_TEXT, .least = 1, .most = MAX_PATH_BYTES, .check = check_normal),
    .check = check_distinct,
};

const struct shape file_write_shape = {
    SHAPE_OBJECT,
    .members = {job_members, session_members, file_members, content_members,
                MEMBERS(OPTIONAL("append", &boolean_shape), OPTIONAL("offset", &count_shape))},
    .check = check_write,
};

const struct shape file_read_shape =
    SESSION_JOB(path_members, range_members, MEMBERS(OPTIONAL("to_blob", &boolean_shape)));

const struct shape file_stat_shape = SESSION_JOB(path_members, MEMBERS(OPTIONAL("follow", &boolean_shape)));

const struct shape file_list_shape =
    SESSION_JOB(MEMBERS(OPTIONAL("path", &path_shape), OPTIONAL("cursor", SHAPE(SHAPE_C_TEXT, .most = 1024)),
                        OPTIONAL("limit", SHAPE(SHAPE_INTEGER, .least = 1, .most = MAX_LISTED_ENTRIES))));

const struct shape file_mkdir_shape =
    SESSION_JOB(path_members, MEMBERS(OPTIONAL("parents", &boolean_shape),
                                      OPTIONAL("exist_ok", &boolean_shape), OPTIONAL("mode", &mode_shape)));

const struct shape file_chmod_shape = SESSION_JOB(path_members, MEMBERS(REQUIRED("mode", &mode_shape)));

const struct shape file_remove_shape =
    SESSION_JOB(path_members, MEMBERS(OPTIONAL("recursive", &boolean_shape)));

const struct shape file_resolve_shape = SESSION_JOB(path_members);

const struct shape file_import_shape = SESSION_JOB(
    MEMBERS(REQUIRED("scope", &label_shape),
            REQUIRED("attachments", SHAPE(SHAPE_ARRAY, .most = MAX_ATTACHMENTS, .item = &attachment))));

const struct shape file_export_shape = SESSION_JOB(MEMBERS(
    REQUIRED("scope", &label_shape), REQUIRED("paths", &exported_paths), OPTIONAL("remove", &boolean_shape)));

const struct shape mount_add_shape =
    SESSION_JOB(path_members, MEMBERS(OPTIONAL("files", &files_shape), OPTIONAL("writable", &boolean_shape)));

const struct shape mount_remove_shape = SESSION_JOB(path_members);

const struct shape blob_put_shape = {
    SHAPE_OBJECT,
    .members = {job_members,
                MEMBERS(REQUIRED("content_base64", &base64_shape), OPTIONAL("upload", &label_shape),
                        OPTIONAL("offset", &count_shape), OPTIONAL("last", &boolean_shape),
                        OPTIONAL("sha256", SHAPE(SHAPE_C_TEXT, .check = shape_check_sha256)))},
    .check = check_put,
};

const struct shape blob_get_shape = {
    SHAPE_OBJECT,
    .members = {job_members, range_members, MEMBERS(REQUIRED("blob", &blob_shape))},
};

const struct shape file_link_shape = SESSION_JOB(path_members, MEMBERS(REQUIRED("target", &path_shape)));

const struct shape file_move_shape = SESSION_JOB(path_members, MEMBERS(REQUIRED("to", &path_shape)));
