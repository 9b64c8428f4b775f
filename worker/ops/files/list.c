/* file.stat and file.list. A cursor is the base64 of the last name on its page. */
#include "common/base/base64.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"

#include <limits.h>
#include <sys/stat.h>

enum {
    DEFAULT_PAGE_ENTRIES = 10000,
    MAX_ENTRY_BYTES = sizeof(struct file_metadata) + PATH_MAX + PATH_MAX,
    CURSOR_BYTES = 400,
};

static const char *type_name(uint32_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "dir" : S_ISLNK(mode) ? "symlink" : "other";
}

static void put_name(json_t *object, const char *member, const char *exact_member, const char *name)
{
    json_object_set_new(object, member, json_from_bytes(slice_of(name)));
    if (!utf8_is_valid(slice_of(name)))
        json_object_set_new(object, exact_member, json_base64(slice_of(name)));
}

static void describe(json_t *object, const struct file_entry *entry)
{
    json_object_set_new(object, "type", json_string(type_name(entry->metadata.mode)));
    json_object_set_new(object, "size", json_integer(entry->metadata.size));
    json_object_set_new(object, "mode", json_sprintf("%03o", entry->metadata.mode & ALLPERMS));
    json_object_set_new(object, "modified_at", timestamp_to_json(entry->metadata.modified_ms));
    if (S_ISLNK(entry->metadata.mode))
        put_name(object, "target", "target_base64", entry->target);
}

static void on_stat(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    struct slice bytes = answer->bytes;
    struct file_entry entry = {0};
    int number = answer->number || file_take_entry(&bytes, &entry) ? answer->number : EPROTO;
    if (number == ENOENT || number == ENOTDIR) {
        task->result.data = json_pack("{sb}", "exists", false);
    } else if (file_check_errno(task, number, "path", job_string(&task->job, "path"))) {
        task->result.data = json_pack("{sb}", "exists", true);
        describe(task->result.data, &entry);
    }
    task_resume(task);
}

static enum step_result step_stat(struct task *task)
{
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_STAT, job_string(&task->job, "path"),
                                    FILE_FLAG(job_is_true(&task->job, "follow"))),
        .max_answer = MAX_ENTRY_BYTES,
    };
    return task_request_file(task, &request, on_stat);
}

static const char *listed_path(const struct task *task)
{
    return job_string(&task->job, "path") ?: ".";
}

static int64_t page_entries(const struct task *task)
{
    return job_int64(&task->job, "limit", DEFAULT_PAGE_ENTRIES);
}

static json_t *page_of(const struct file_answer *answer, int64_t most, size_t room)
{
    json_t *entries = json_array();
    struct slice bytes = answer->bytes;
    const char *last = NULL;
    size_t used = CURSOR_BYTES;
    bool has_more = answer->is_cut;
    for (struct file_entry entry; file_take_entry(&bytes, &entry) && strlen(entry.name) <= NAME_MAX;) {
        AUTO_JSON json_t *object = json_object();
        put_name(object, "name", "name_base64", entry.name);
        describe(object, &entry);
        used += json_text_size(object) + 1;
        if (most-- == 0 || (used > room && last)) {
            has_more = true;
            break;
        }
        if (entry.metadata.mode != 0)
            json_array_append(entries, object);
        last = entry.name;
    }
    return json_pack("{so so*}", "entries", entries, "cursor",
                     has_more && last ? json_base64(slice_of(last)) : NULL);
}

static void on_listed(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    if (answer->is_cut || file_check_errno(task, answer->number, "path", listed_path(task)))
        task->result.data = page_of(answer, page_entries(task), file_data_room(task));
    task_resume(task);
}

static enum step_result step_list(struct task *task)
{
    AUTO_BUFFER struct buffer after = {0};
    const char *cursor = job_string(&task->job, "cursor");
    if (cursor && (!base64_decode(&after, slice_of(cursor)) || slice_has_nul(buffer_slice(&after)))) {
        task_fail(task, PROBLEM_INVALID_JOB, "cursor", "cursor is not one that file.list gave");
        return STEP_DONE;
    }
    /* Asking for one more entry tells whether there is another page. */
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_LIST, listed_path(task), buffer_slice(&after).data,
                                    FILE_NUMBER(page_entries(task) + 1)),
        .max_answer = file_data_room(task) + MAX_ENTRY_BYTES,
    };
    return task_request_file(task, &request, on_listed);
}

step_fn *const file_stat_handler[] = {step_open_sandbox, step_stat, NULL};
step_fn *const file_list_handler[] = {step_open_sandbox, step_list, NULL};
