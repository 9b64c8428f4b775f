/*
 * A job's `collect`. One pass hashes every file, and keeps the contents that a record could hold. The files
 * that do not fit then go to the blob store one at a time, and are read again if they were not kept.
 */
#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/program.h"
#include "worker/sandbox/file_reading.h"

#include <sys/param.h>

enum {
    MAX_COLLECTED_FILES = 4096,
    COLLECT_TIMEOUT_MS = 30000,
    BLOB_MEMBER_BYTES = 112, /* what listing a file as a blob adds to its entry, with room to spare */
};

static json_t *current_entry(struct task *task)
{
    return json_array_get(task->result.files, file_work_of(task)->stored);
}

static void store_next(struct task *task);

static void next_file(struct task *task)
{
    file_drop_spool(task);
    file_work_of(task)->stored++;
    store_next(task);
}

static void on_stored(struct task *task, const char *blob)
{
    json_t *entry = current_entry(task);
    if (blob) {
        json_object_del(entry, "content_base64");
        json_object_set_new(entry, "sha256", json_string(strchr(blob, ':') + 1));
        json_object_set_new(entry, "blob", json_string(blob));
    }
    next_file(task);
}

static void on_read_again(void *context, const struct file_reading *reading)
{
    struct task *task = context;
    file_work_of(task)->stored_bytes += reading->size;
    if (reading->number != 0) {
        next_file(task);
        return;
    }
    json_object_set_new(current_entry(task), "size", json_integer(reading->size));
    file_store_spool(task, on_stored);
}

static void store_kept(struct task *task, struct slice encoded)
{
    AUTO_BUFFER struct buffer bytes = {0};
    alloc_require(base64_decode(&bytes, encoded));
    if (file_spool(task, buffer_slice(&bytes)))
        file_store_spool(task, on_stored);
    else
        next_file(task);
}

static void store_next(struct task *task)
{
    struct file_work *work = file_work_of(task);
    for (const json_t *entry; task_may_go_on(task) && (entry = current_entry(task)); work->stored++) {
        const char *path = work->stored < work->sources.count ? work->sources.items[work->stored] : "";
        struct slice kept = json_slice(json_member(entry, "content_base64"));
        size_t cost = kept.size - MIN(kept.size, BLOB_MEMBER_BYTES);
        int64_t most = MIN(content_max_blob_bytes(task),
                           (task->executor->settings->max_spool_mib << 20) - work->stored_bytes);
        if (kept.data && cost <= work->content_room) {
            work->content_room -= cost;
        } else if (kept.data) {
            store_kept(task, kept);
            return;
        } else if (*path && json_integer_value(json_member(entry, "size")) <= most) {
            const struct file_reading_spec spec = {path, 0, FILE_ABSENT, most, .spill = file_spool};
            sandbox_read_file(task->sandbox, &spec, on_read_again, task);
            return;
        }
    }
    /* The program has run, so a failure to store files is logged and does not replace its result. */
    if (task_has_problem(task))
        log_warning("omitting collected files: %s", task->result.problem.message);
    problem_release(&task->result.problem);
    task_resume(task);
}

/* The room that is left for contents once every file is listed as if it were a blob. */
static size_t content_room(const struct task *task)
{
    size_t room = result_files_room(&task->job, &task->result, task_result_room(task));
    for (size_t i = 0; i < json_array_size(task->result.files); i++) {
        AUTO_JSON json_t *entry = json_copy(json_array_get(task->result.files, i));
        json_object_del(entry, "content_base64");
        room -= MIN(room, json_text_size(entry) + BLOB_MEMBER_BYTES + sizeof ",\"content_base64\":\"\",");
    }
    return room;
}

static enum step_result store_what_does_not_fit(struct task *task)
{
    if (!task->result.files || content_max_blob_bytes(task) == 0 || !task_may_go_on(task))
        return STEP_DONE;
    file_work_of(task)->content_room = content_room(task);
    store_next(task);
    return STEP_WAITING;
}

static void on_collected(void *context, const struct collected_file *files, size_t count, bool incomplete)
{
    struct task *task = context;
    struct string_list *sources = &file_work_of(task)->sources;
    if (!task->result.files)
        task->result.files = alloc_checked(json_array());
    while (sources->count < json_array_size(task->result.files))
        string_list_add(sources, "");
    task->result.files_truncated |= incomplete;
    for (const struct collected_file *file = files; count > 0; file++, count--) {
        string_list_add(sources, file->path.data);
        json_array_append_new(task->result.files,
                              json_pack("{so sI ss so*}", "path", json_from_bytes(file->path), "size",
                                        (json_int_t)file->size, "sha256", file->sha256, "content_base64",
                                        file->content.data ? json_base64(file->content) : NULL));
    }
    if (store_what_does_not_fit(task) == STEP_DONE)
        task_resume(task);
}

enum step_result step_collect_files(struct task *task)
{
    const json_t *patterns = job_field(&task->job, "collect");
    if (!patterns)
        return store_what_does_not_fit(task);
    AUTO_STRING_LIST struct string_list globs = {0};
    string_list_add_json(&globs, patterns);
    struct collect_spec spec = {
        .globs = string_list_items(&globs),
        .max_files = MAX_COLLECTED_FILES,
        .max_content_bytes = (size_t)task->executor->settings->max_record_bytes / 4 * 3,
        .timeout_ms = COLLECT_TIMEOUT_MS,
    };
    sandbox_collect(task->sandbox, &spec, on_collected, task);
    return STEP_WAITING;
}
