/*
 * file.export. Each file is read once, into the result while the record has room and else into a blob. The
 * export counts, and its files are removed, only when its result has been delivered.
 */
#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/json/text.h"
#include "worker/ops/scopes/names.h"
#include "worker/ops/scopes/scopes.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"
#include "worker/sandbox/file_reading.h"

#include <sys/param.h>

enum {
    ID_DIGITS = 32,
    ITEM_BYTES = 384, /* of an item, apart from its path, name and content */
    WARNING_ROOM = 6 * (SCOPE_WARNING_BYTES + 512) + 64, /* JSON can take six bytes for one */
    NONE = -1,
};

struct scope_totals {
    int64_t files, bytes;
};

struct scope_export {
    size_t index;
    int64_t room; /* in the record, for contents */
    int64_t first_too_large;
    struct scope_totals before, after;
    json_t *items, *duplicates, *records, *removals;
    struct buffer warning;
};

static void release(void *state)
{
    struct scope_export *export = state;
    json_decref(export->items);
    json_decref(export->duplicates);
    json_decref(export->records);
    json_decref(export->removals);
    buffer_release(&export->warning);
}

DEFINE_TASK_PART(export_of, struct scope_export, release)

static const char *path_at(struct task *task, size_t index)
{
    return json_string_value(json_array_get(job_field(&task->job, "paths"), index));
}

static enum step_result step_begin(struct task *task)
{
    const struct scopes *scopes = scopes_of(task->session);
    const json_t *paths = job_field(&task->job, "paths");
    char key[SHA256_TEXT_SIZE];
    scopes_key(&task->job, RECORD_TOTALS, slice_of(""), key);
    const json_t *record = json_object_get(scopes->records, key);
    struct scope_totals totals = {json_int64(json_member(record, "files"), 0),
                                  json_int64(json_member(record, "bytes"), 0)};
    size_t listing = 2 * json_text_size(paths) + json_array_size(paths) * ITEM_BYTES + WARNING_ROOM;

    struct scope_export *export = export_of(task);
    *export = (struct scope_export){
        .room = (int64_t)file_data_room(task) - (int64_t)listing,
        .first_too_large = NONE,
        .before = totals,
        .after = totals,
        .items = json_array(),
        .duplicates = json_array(),
        .records = json_object(),
        .removals = json_array(),
    };
    buffer_append_text(&export->warning, buffer_slice(&scopes->warning).data);
    if (export->room < 0)
        task_fail(task, PROBLEM_TOO_LARGE, "paths",
                  "the list of these files would not fit a record; export fewer at a time");
    return STEP_DONE;
}

static bool fits_quotas(struct task *task, const char *field, const char *path, int64_t size)
{
    struct scope_export *export = export_of(task);
    struct scope_totals after = {export->after.files + 1, export->after.bytes + size};
    if (after.files > SCOPE_MAX_FILES)
        return scopes_refuse(task, field, "scope_files", SCOPE_MAX_FILES, after.files,
                             SCOPE_MAX_FILES - export->before.files, path);
    if (after.bytes > SCOPE_MAX_BYTES)
        return scopes_refuse(task, field, "scope_bytes", SCOPE_MAX_BYTES, after.bytes,
                             SCOPE_MAX_BYTES - export->before.bytes, path);
    export->after = after;
    return true;
}

static void plan_removal(struct task *task, const char *path, const struct file_reading *reading)
{
    struct scope_export *export = export_of(task);
    if (json_is_false(job_field(&task->job, "remove")))
        return;
    if (reading->metadata.is_removable)
        json_array_append_new(export->removals,
                              json_pack("{ss ss}", "path", path, "sha256", reading->sha256));
    else
        scopes_warn(&export->warning, path, "its folder cannot be changed");
}

static void next_file(struct task *task)
{
    file_drop_spool(task);
    export_of(task)->index++;
    task_repeat_step(task);
}

static void on_stored(struct task *task, const char *blob)
{
    const struct scope_export *export = export_of(task);
    if (blob)
        json_object_set_new(json_array_get(export->items, json_array_size(export->items) - 1), "blob",
                            json_string(blob));
    next_file(task);
}

/* `too_large` is reported last, since an error that no blob store would mend is more useful. */
static enum step_result add_item(struct task *task, const char *key, const char *path,
                                 const struct file_reading *reading)
{
    struct scope_export *export = export_of(task);
    const char *name = basename(path);
    json_t *item = alloc_checked(json_pack("{ss# ss ss sI ss ss}", "id", key, ID_DIGITS, "name", name, "path",
                                           path, "size", (json_int_t)reading->size, "sha256", reading->sha256,
                                           "media_type", scope_media_type(name)));
    json_array_append_new(export->items, item);
    json_object_set_new(export->records, key, json_true());
    if (reading->bytes.data) {
        export->room -= (int64_t)base64_size(reading->bytes.size);
        json_object_set_new(item, "content_base64", json_base64(reading->bytes));
    } else if (reading->size <= content_max_blob_bytes(task)) {
        file_store_spool(task, on_stored);
        return STEP_WAITING;
    } else if (export->first_too_large == NONE) {
        export->first_too_large = (int64_t) export->index;
    }
    return STEP_DONE;
}

static enum step_result take_file(struct task *task, const struct file_reading *reading)
{
    struct scope_export *export = export_of(task);
    const char *path = path_at(task, export->index);
    AUTO_FREE char *field = alloc_printf("paths.%zu", export->index);
    if (reading->number == EFBIG) {
        scopes_refuse(task, field, "file_bytes", SCOPE_MAX_FILE_BYTES, reading->metadata.size,
                      MIN(SCOPE_MAX_FILE_BYTES, SCOPE_MAX_BYTES - export->before.bytes), path);
        return STEP_DONE;
    }
    if (!file_check_errno(task, reading->number, field, path))
        return STEP_DONE;

    char key[SHA256_TEXT_SIZE];
    AUTO_FREE char *subject = alloc_printf("%s%s", reading->sha256, path);
    scopes_key(&task->job, RECORD_EXPORT, slice_of(subject), key);
    plan_removal(task, path, reading);
    if (!json_object_get(scopes_of(task->session)->records, key))
        return fits_quotas(task, field, path, reading->size) ? add_item(task, key, path, reading) : STEP_DONE;
    json_array_append_new(export->duplicates, json_string(path));
    return STEP_DONE;
}

static void on_read(void *context, const struct file_reading *reading)
{
    if (take_file(context, reading) == STEP_DONE)
        next_file(context);
}

static enum step_result step_read_files(struct task *task)
{
    const struct scope_export *export = export_of(task);
    const struct file_reading_spec spec = {
        .path = path_at(task, export->index),
        .length = FILE_ABSENT,
        .most = SCOPE_MAX_FILE_BYTES,
        .refuses_link = true,
        .wants_digest = true,
        .kept_bytes = (size_t) export->room / 4 * 3,
        .spill = content_max_blob_bytes(task) > 0 ? file_spool : NULL,
    };
    if (!spec.path)
        return STEP_DONE;
    sandbox_read_file(task->sandbox, &spec, on_read, task);
    return STEP_WAITING;
}

static enum step_result step_check_sizes(struct task *task)
{
    const struct scope_export *export = export_of(task);
    if (export->first_too_large == NONE)
        return STEP_DONE;
    AUTO_FREE char *field = alloc_printf("paths.%zu", (size_t) export->first_too_large);
    task_add_detail(task, "path", json_string(path_at(task, (size_t) export->first_too_large)));
    task_fail(task, PROBLEM_TOO_LARGE, field, "%s does not fit the record, and %s", field,
              content_max_blob_bytes(task) > 0 ? "is larger than a blob may be"
                                               : "the worker has no blob store");
    return STEP_DONE;
}

static enum step_result step_answer(struct task *task)
{
    struct scope_export *export = export_of(task);
    char key[SHA256_TEXT_SIZE];
    scopes_key(&task->job, RECORD_TOTALS, slice_of(""), key);
    if (json_array_size(export->items) > 0)
        json_object_set_new(export->records, key,
                            json_pack("{sI sI}", "files", (json_int_t) export->after.files, "bytes",
                                      (json_int_t) export->after.bytes));
    if (!scopes_have_room(task, json_object_size(export->records)))
        return STEP_DONE;
    buffer_release(&scopes_of(task->session)->warning);
    task->result.data =
        json_pack("{sO sO so?}", "items", export->items, "duplicates", export->duplicates, "warning",
                  export->warning.size ? json_from_bytes(buffer_slice(&export->warning)) : NULL);
    scopes_await_delivery(task->session, export->records, export->removals);
    return STEP_DONE;
}

step_fn *const file_export_handler[] = {
    step_open_sandbox, step_begin, step_read_files, step_check_sizes, step_answer, NULL,
};
