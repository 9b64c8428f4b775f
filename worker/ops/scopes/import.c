/* file.import. The session remembers a job's attachments only once all of them are written. */
#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "worker/ops/scopes/names.h"
#include "worker/ops/scopes/scopes.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"

enum {
    SIZE_BYTES = 20, /* an item's size is known only later */
};

struct scope_import {
    char *inbox, *outbox;
    json_t *items;   /* of the result */
    json_t *records; /* of the attachments that are new */
    struct string_list made;
};

static void release(void *state)
{
    struct scope_import *import = state;
    free(import->inbox);
    free(import->outbox);
    json_decref(import->items);
    json_decref(import->records);
    string_list_release(&import->made);
}

DEFINE_TASK_PART(import_of, struct scope_import, release)

static json_t *attachment_at(const struct task *task, size_t index)
{
    return json_array_get(job_field(&task->job, "attachments"), index);
}

/* 7 and "7" are one id. */
static void append_id(struct buffer *text, const json_t *attachment)
{
    const json_t *id = json_member(attachment, "id");
    if (json_is_string(id))
        buffer_append(text, json_string_value(id), json_string_length(id));
    else if (json_is_integer(id))
        buffer_printf(text, "%" JSON_INTEGER_FORMAT, json_integer_value(id));
    else
        buffer_printf(text, "%.0f", json_number_value(id));
}

/* Fills in the attachment's `key`, and returns its record, or NULL if the attachment is new. */
static json_t *record_of(struct task *task, const json_t *attachment, char key[SHA256_TEXT_SIZE])
{
    const struct scope_import *import = import_of(task);
    AUTO_BUFFER struct buffer id = {0};
    append_id(&id, attachment);
    scopes_key(&task->job, RECORD_IMPORT, buffer_slice(&id), key);
    return json_object_get(scopes_of(task->session)->records, key) ?: json_object_get(import->records, key);
}

static char *folder_of(const struct scope_import *import, const json_t *attachment)
{
    AUTO_BUFFER struct buffer id = {0};
    append_id(&id, attachment);
    AUTO_FREE char *name = scope_folder_name(buffer_slice(&id));
    return alloc_printf("%s/%s", import->inbox, name);
}

/* A new record has no size until its file is written. */
static void plan_item(struct task *task, const json_t *attachment)
{
    struct scope_import *import = import_of(task);
    char key[SHA256_TEXT_SIZE];
    json_t *record = record_of(task, attachment, key);
    if (!record) {
        AUTO_FREE char *name = scope_file_name(json_slice(json_member(attachment, "name")));
        json_object_set_new(import->records, key, record = json_pack("{ss}", "name", name));
    }
    AUTO_FREE char *folder = folder_of(import, attachment);
    json_array_append_new(import->items,
                          json_pack("{sO so si}", "id", json_member(attachment, "id"), "path",
                                    json_sprintf("%s/%s", folder, json_member_string(record, "name")), "size",
                                    0));
}

static enum step_result step_plan(struct task *task)
{
    const char *workdir = task->allocation->options.workdir;
    AUTO_FREE char *scope = scope_folder_name(job_slice(&task->job, "scope"));
    struct scope_import *import = import_of(task);
    *import = (struct scope_import){alloc_printf("%s/inbox/%s", workdir, scope),
                                    alloc_printf("%s/outbox/%s", workdir, scope),
                                    json_array(),
                                    json_object(),
                                    {0}};
    size_t count = 0;
    while (attachment_at(task, count))
        plan_item(task, attachment_at(task, count++));

    size_t size = json_text_size(import->items) + count * SIZE_BYTES + strlen(import->outbox);
    if (scopes_have_room(task, json_object_size(import->records)) && size > file_data_room(task))
        task_fail(task, PROBLEM_TOO_LARGE, "attachments",
                  "the list of these attachments would not fit a record; import fewer at a time");
    return STEP_DONE;
}

static void on_outbox_made(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    file_check_errno(task, answer->number, "scope", import_of(task)->outbox);
    task_resume(task);
}

static enum step_result step_make_outbox(struct task *task)
{
    const struct scope_import *import = import_of(task);
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_MKDIR, import->outbox, FILE_FLAG(true), FILE_FLAG(true), "")};
    return task_request_file(task, &request, on_outbox_made);
}

/* Removes the folders that a failed import has made, one for each call. */
static void undo(void *task, UNUSED const struct file_answer *answer)
{
    struct string_list *made = &import_of(task)->made;
    if (made->count == 0) {
        task_resume(task);
        return;
    }
    made->count--;
    AUTO_FREE char *folder = TAKE_PTR(made->items[made->count]);
    const struct file_request request = {.arguments = FILE_ARGUMENTS(FILE_REMOVE, folder, FILE_FLAG(true)),
                                         .must_finish = true};
    task_request_file(task, &request, undo);
}

static void on_written(struct task *task, int64_t size)
{
    const json_t *attachment = attachment_at(task, file_work_of(task)->written);
    json_object_set_new(record_of(task, attachment, (char[SHA256_TEXT_SIZE]){0}), "size", json_integer(size));
    if (task_check_progress(task))
        task_repeat_step(task);
    else
        undo(task, NULL);
}

static enum step_result write_attachment(struct task *task, size_t index)
{
    struct scope_import *import = import_of(task);
    const json_t *attachment = attachment_at(task, index);
    const char *path = json_member_string(json_array_get(import->items, index), "path");
    AUTO_FREE char *at = alloc_printf("attachments.%zu", index);
    string_list_take(&import->made, folder_of(import, attachment));
    const struct file_write write = {attachment, at, "name", .before = FILE_ARGUMENTS(FILE_REPLACE, path)};
    return file_write(task, &write, on_written);
}

static enum step_result step_write_attachments(struct task *task)
{
    struct scope_import *import = import_of(task);
    size_t *index = &file_work_of(task)->written;
    for (const json_t *attachment; (attachment = attachment_at(task, *index)); ++*index) {
        json_t *size = json_member(record_of(task, attachment, (char[SHA256_TEXT_SIZE]){0}), "size");
        if (!size)
            return write_attachment(task, *index);
        json_object_set(json_array_get(import->items, *index), "size", size);
    }
    json_object_update(scopes_of(task->session)->records, import->records);
    task->result.data = json_pack("{sO ss}", "items", import->items, "outbox", import->outbox);
    return STEP_DONE;
}

step_fn *const file_import_handler[] = {
    step_check_limits,
    step_open_sandbox,
    step_apply_limits,
    step_plan,
    step_make_outbox,
    step_write_attachments,
    NULL,
};
