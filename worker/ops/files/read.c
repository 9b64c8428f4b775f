/* file.read, into the result or into a blob. */
#include "common/json/text.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"
#include "worker/sandbox/file_reading.h"

#include <sys/param.h>

enum {
    OTHER_MEMBERS_BYTES = 80,
};

static int64_t page_size(const struct task *task)
{
    int64_t room = MAX((int64_t)file_data_room(task) - OTHER_MEMBERS_BYTES, 4) / 4 * 3;
    return MIN(room, job_int64(&task->job, "length", INT64_MAX));
}

static void on_page(void *context, const struct file_reading *reading)
{
    struct task *task = context;
    if (file_check_errno(task, reading->number, "path", job_string(&task->job, "path"))) {
        int64_t page = page_size(task);
        struct slice bytes = {reading->bytes.data, (size_t)MIN(reading->size, page)};
        task->result.data = json_pack("{so sI sb}", "content_base64", json_base64(bytes), "size",
                                      (json_int_t)reading->metadata.size, "eof", reading->size <= page);
    }
    task_resume(task);
}

/* Reading one more byte tells whether the file ends here. Its size would not, as in /proc. */
static enum step_result read_page(struct task *task, struct file_reading_spec *spec)
{
    spec->length = spec->most = page_size(task) + 1;
    spec->kept_bytes = (size_t)spec->length;
    sandbox_read_file(task->sandbox, spec, on_page, task);
    return STEP_WAITING;
}

static void on_stored(struct task *task, const char *blob)
{
    if (task_check_progress(task))
        task->result.data =
            json_pack("{ss sI ss}", "blob", blob, "size", (json_int_t)file_work_of(task)->stored_bytes,
                      "sha256", strchr(blob, ':') + 1);
    task_resume(task);
}

static void on_spooled(void *context, const struct file_reading *reading)
{
    struct task *task = context;
    file_work_of(task)->stored_bytes = reading->size;
    if (reading->number == EFBIG) {
        task_add_detail(task, "limit", json_integer(content_max_blob_bytes(task)));
        task_add_detail(task, "actual", json_integer(reading->metadata.size));
        task_fail(task, PROBLEM_TOO_LARGE, "path", "the file is larger than a blob may be");
    } else if (file_check_errno(task, reading->number, "path", job_string(&task->job, "path"))) {
        file_store_spool(task, on_stored);
        return;
    }
    task_resume(task);
}

static enum step_result read_to_blob(struct task *task, struct file_reading_spec *spec)
{
    spec->length = job_int64(&task->job, "length", FILE_ABSENT);
    spec->most = content_max_blob_bytes(task);
    spec->spill = file_spool;
    if (spec->most == 0) {
        task_fail(task, PROBLEM_NOT_ALLOWED, "to_blob",
                  "the worker has no blob store; the operator gives it one with --blobs");
        return STEP_DONE;
    }
    sandbox_read_file(task->sandbox, spec, on_spooled, task);
    return STEP_WAITING;
}

static enum step_result step_read(struct task *task)
{
    struct file_reading_spec spec = {.path = job_string(&task->job, "path"),
                                     .offset = job_int64(&task->job, "offset", 0)};
    return job_is_true(&task->job, "to_blob") ? read_to_blob(task, &spec) : read_page(task, &spec);
}

step_fn *const file_read_handler[] = {step_open_sandbox, step_read, NULL};
