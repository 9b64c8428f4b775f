/* file.read. */
#include "common/json/text.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"
#include "worker/sandbox/file_reading.h"

#include <sys/param.h>

enum {
    OTHER_MEMBERS_BYTES = 80,
};

static int64_t number_field(const struct task *task, const char *name, int64_t otherwise)
{
    return json_int64(job_field(&task->job, name), otherwise);
}

static int64_t page_size(const struct task *task)
{
    int64_t room = MAX((int64_t)file_data_room(task) - OTHER_MEMBERS_BYTES, 4) / 4 * 3;
    return MIN(room, number_field(task, "length", INT64_MAX));
}

static void on_page(void *context, const struct file_reading *reading)
{
    struct task *task = context;
    if (file_accept(task, reading->number, "path", file_job_text(task, "path"))) {
        int64_t page = page_size(task);
        struct slice bytes = {reading->bytes.data, (size_t)MIN(reading->size, page)};
        task->result.data = json_pack("{so sI sb}", "content_base64", json_base64(bytes), "size",
                                      (json_int_t)reading->facts.size, "eof", reading->size <= page);
    }
    task_resume(task);
}

/* One byte more tells whether the file ends here, which its size does not in /proc. */
static enum step_result read_page(struct task *task, struct file_reading_spec *spec)
{
    spec->length = spec->most = page_size(task) + 1;
    spec->kept_bytes = (size_t)spec->length;
    sandbox_read_file(task->sandbox, spec, on_page, task);
    return STEP_WAITING;
}

static void on_stored(struct task *task, const char *blob)
{
    if (file_accept_content(task))
        task->result.data =
            json_pack("{ss sI ss}", "blob", blob, "size", (json_int_t)file_work_of(task)->stored_bytes,
                      "sha256", strchr(blob, ':') + 1);
    task_resume(task);
}

static void on_spooled(void *context, const struct file_reading *reading)
{
    struct task *task = context;
    struct problem *problem = &task->result.problem;
    file_work_of(task)->stored_bytes = reading->size;
    if (reading->number == EFBIG) {
        problem_add_detail(problem, "limit", json_integer(content_max_blob_bytes(task)));
        problem_add_detail(problem, "actual", json_integer(reading->facts.size));
        problem_set(problem, PROBLEM_TOO_LARGE, "path", "the file is larger than a blob may be");
    } else if (file_accept(task, reading->number, "path", file_job_text(task, "path")) &&
               file_store_spool(task, on_stored) == STEP_WAITING) {
        return;
    }
    task_resume(task);
}

static enum step_result read_to_blob(struct task *task, struct file_reading_spec *spec)
{
    spec->length = number_field(task, "length", FILE_ABSENT);
    spec->most = content_max_blob_bytes(task);
    spec->spill = file_spill;
    if (spec->most == 0) {
        problem_set(&task->result.problem, PROBLEM_NOT_ALLOWED, "to_blob",
                    "the worker has no blob store; the operator gives it one with --blobs");
        return STEP_DONE;
    }
    sandbox_read_file(task->sandbox, spec, on_spooled, task);
    return STEP_WAITING;
}

static enum step_result step_read(struct task *task)
{
    struct file_reading_spec spec = {.path = file_job_text(task, "path"),
                                     .offset = number_field(task, "offset", 0)};
    return json_is_true(job_field(&task->job, "to_blob")) ? read_to_blob(task, &spec)
                                                          : read_page(task, &spec);
}

step_fn *const file_read_handler[] = {step_open_sandbox, step_read, NULL};
