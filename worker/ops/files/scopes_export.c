/*
 * file.export. Each file is read once: into the result while the record has room, else into a blob. Nothing
 * counts, and nothing is removed, until scopes.c hears that the result is safe.
 */
#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/json/text.h"
#include "worker/ops/files/scopes.h"
#include "worker/ops/files/scopes_names.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"
#include "worker/sandbox/file_reading.h"

#include <sys/param.h>

enum {
    ID_DIGITS = 32,
    ITEM_BYTES = 384,                                    /* all but its path, its name and its content */
    WARNING_ROOM = 6 * (SCOPE_WARNING_BYTES + 512) + 64, /* JSON can take six bytes for one */
    NONE = -1,
};

struct totals {
    int64_t files, bytes;
};

struct shipment {
    size_t index;
    int64_t room; /* in the record, for contents */
    int64_t first_uncarried;
    struct totals before, after;
    json_t *items, *duplicates, *records, *leavers;
    struct buffer warning;
};

static void release(void *state)
{
    struct shipment *shipment = state;
    json_decref(shipment->items);
    json_decref(shipment->duplicates);
    json_decref(shipment->records);
    json_decref(shipment->leavers);
    buffer_release(&shipment->warning);
}

static struct shipment *shipment_of(struct task *task)
{
    static const struct part_kind kind = {sizeof(struct shipment), release};
    return parts_get(&task->parts, &kind);
}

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
    struct totals totals = {json_int64(json_member(record, "files"), 0),
                            json_int64(json_member(record, "bytes"), 0)};
    size_t listing = 2 * json_text_size(paths) + json_array_size(paths) * ITEM_BYTES + WARNING_ROOM;

    struct shipment *shipment = shipment_of(task);
    *shipment = (struct shipment){
        .room = (int64_t)file_data_room(task) - (int64_t)listing,
        .first_uncarried = NONE,
        .before = totals,
        .after = totals,
        .items = json_array(),
        .duplicates = json_array(),
        .records = json_object(),
        .leavers = json_array(),
    };
    buffer_append_text(&shipment->warning, buffer_slice(&scopes->warning).data);
    if (shipment->room < 0)
        problem_set(&task->result.problem, PROBLEM_TOO_LARGE, "paths",
                    "the list of these files would not fit a record; export fewer at a time");
    return STEP_DONE;
}

static bool fits_quotas(struct task *task, const char *field, const char *path, int64_t size)
{
    struct shipment *shipment = shipment_of(task);
    struct totals after = {shipment->after.files + 1, shipment->after.bytes + size};
    if (after.files > SCOPE_MAX_FILES)
        return scopes_refuse(task, field, "scope_files", SCOPE_MAX_FILES, after.files,
                             SCOPE_MAX_FILES - shipment->before.files, path);
    if (after.bytes > SCOPE_MAX_BYTES)
        return scopes_refuse(task, field, "scope_bytes", SCOPE_MAX_BYTES, after.bytes,
                             SCOPE_MAX_BYTES - shipment->before.bytes, path);
    shipment->after = after;
    return true;
}

static void plan_removal(struct task *task, const char *path, const struct file_reading *reading)
{
    struct shipment *shipment = shipment_of(task);
    if (json_is_false(job_field(&task->job, "remove")))
        return;
    if (reading->facts.is_removable)
        json_array_append_new(shipment->leavers,
                              json_pack("{ss ss}", "path", path, "sha256", reading->sha256));
    else
        scopes_warn(&shipment->warning, path, "its folder cannot be changed");
}

static void go_on(struct task *task)
{
    file_drop_spool(task);
    shipment_of(task)->index++;
    task_repeat_step(task);
}

static void on_stored(struct task *task, const char *blob)
{
    const struct shipment *shipment = shipment_of(task);
    if (blob)
        json_object_set_new(json_array_get(shipment->items, json_array_size(shipment->items) - 1), "blob",
                            json_string(blob));
    go_on(task);
}

/* `too_large` waits for the end, since a refusal that no blob store would mend says more. */
static enum step_result add_item(struct task *task, const char *key, const char *path,
                                 const struct file_reading *reading)
{
    struct shipment *shipment = shipment_of(task);
    const char *name = basename(path);
    json_t *item = alloc_checked(json_pack("{ss# ss ss sI ss ss}", "id", key, ID_DIGITS, "name", name, "path",
                                           path, "size", (json_int_t)reading->size, "sha256", reading->sha256,
                                           "media_type", scope_media_type(name)));
    json_array_append_new(shipment->items, item);
    json_object_set_new(shipment->records, key, json_true());
    if (reading->bytes.data) {
        shipment->room -= (int64_t)base64_size(reading->bytes.size);
        json_object_set_new(item, "content_base64", json_base64(reading->bytes));
    } else if (reading->size <= content_max_blob_bytes(task)) {
        return file_store_spool(task, on_stored);
    } else if (shipment->first_uncarried == NONE) {
        shipment->first_uncarried = (int64_t)shipment->index;
    }
    return STEP_DONE;
}

static enum step_result take_file(struct task *task, const struct file_reading *reading)
{
    struct shipment *shipment = shipment_of(task);
    const char *path = path_at(task, shipment->index);
    AUTO_FREE char *field = alloc_printf("paths.%zu", shipment->index);
    if (reading->number == EFBIG) {
        scopes_refuse(task, field, "file_bytes", SCOPE_MAX_FILE_BYTES, reading->facts.size,
                      MIN(SCOPE_MAX_FILE_BYTES, SCOPE_MAX_BYTES - shipment->before.bytes), path);
        return STEP_DONE;
    }
    if (!file_accept(task, reading->number, field, path))
        return STEP_DONE;

    char key[SHA256_TEXT_SIZE];
    AUTO_FREE char *subject = alloc_printf("%s%s", reading->sha256, path);
    scopes_key(&task->job, RECORD_EXPORT, slice_of(subject), key);
    plan_removal(task, path, reading);
    if (!json_object_get(scopes_of(task->session)->records, key))
        return fits_quotas(task, field, path, reading->size) ? add_item(task, key, path, reading) : STEP_DONE;
    json_array_append_new(shipment->duplicates, json_string(path));
    return STEP_DONE;
}

static void on_read(void *context, const struct file_reading *reading)
{
    if (take_file(context, reading) == STEP_DONE)
        go_on(context);
}

static enum step_result step_read_files(struct task *task)
{
    const struct shipment *shipment = shipment_of(task);
    const struct file_reading_spec spec = {
        .path = path_at(task, shipment->index),
        .length = FILE_ABSENT,
        .most = SCOPE_MAX_FILE_BYTES,
        .refuses_link = true,
        .wants_digest = true,
        .kept_bytes = (size_t)shipment->room / 4 * 3,
        .spill = content_max_blob_bytes(task) > 0 ? file_spill : NULL,
    };
    if (!spec.path)
        return STEP_DONE;
    sandbox_read_file(task->sandbox, &spec, on_read, task);
    return STEP_WAITING;
}

static enum step_result step_check_carried(struct task *task)
{
    const struct shipment *shipment = shipment_of(task);
    if (shipment->first_uncarried == NONE)
        return STEP_DONE;
    AUTO_FREE char *field = alloc_printf("paths.%zu", (size_t)shipment->first_uncarried);
    problem_add_detail(&task->result.problem, "path",
                       json_string(path_at(task, (size_t)shipment->first_uncarried)));
    problem_set(&task->result.problem, PROBLEM_TOO_LARGE, field, "%s does not fit the record, and %s", field,
                content_max_blob_bytes(task) > 0 ? "is larger than a blob may be"
                                                 : "the worker has no blob store");
    return STEP_DONE;
}

static enum step_result step_answer(struct task *task)
{
    struct shipment *shipment = shipment_of(task);
    char key[SHA256_TEXT_SIZE];
    scopes_key(&task->job, RECORD_TOTALS, slice_of(""), key);
    if (json_array_size(shipment->items) > 0)
        json_object_set_new(shipment->records, key,
                            json_pack("{sI sI}", "files", (json_int_t)shipment->after.files, "bytes",
                                      (json_int_t)shipment->after.bytes));
    if (!scopes_have_room(task, json_object_size(shipment->records)))
        return STEP_DONE;
    buffer_release(&scopes_of(task->session)->warning);
    task->result.data =
        json_pack("{sO sO so?}", "items", shipment->items, "duplicates", shipment->duplicates, "warning",
                  shipment->warning.size ? json_from_bytes(buffer_slice(&shipment->warning)) : NULL);
    scopes_await_delivery(task->session, shipment->records, shipment->leavers);
    return STEP_DONE;
}

step_fn *const file_export_handler[] = {
    step_open_sandbox, step_begin, step_read_files, step_check_carried, step_answer, NULL,
};
