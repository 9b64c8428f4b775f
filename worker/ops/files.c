/* The steps that carry a job's `files` in and its `collect` out. */
#include "common/base/alloc.h"
#include "common/base/base64.h"
#include "common/base/string_list.h"
#include "common/protocol/json_text.h"
#include "worker/ops/steps.h"

enum {
    DEFAULT_MODE = 0644,
    MAX_COLLECTED_FILES = 4096,
    COLLECT_TIMEOUT_MS = 30000,
};

struct slice content_of(const json_t *object, const char *name, struct buffer *decoded)
{
    char encoded_name[32];
    snprintf(encoded_name, sizeof encoded_name, "%s_base64", name);
    struct slice encoded = json_slice(json_member(object, encoded_name));
    if (!encoded.data)
        return json_slice(json_member(object, name));

    /* The job was validated, so only memory can be lacking. */
    alloc_require(base64_decode(decoded, encoded));
    return buffer_slice(decoded);
}

static enum problem_code problem_code_of(int number)
{
    switch (number) {
    case EROFS:
        return PROBLEM_READ_ONLY;
    case EACCES:
    case EPERM:
        return PROBLEM_NOT_ALLOWED;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case ENOMEM:
        return PROBLEM_NO_SPACE;
    case ENOENT:
        return PROBLEM_NOT_FOUND;
    case EEXIST:
    case EISDIR:
        return PROBLEM_ALREADY_EXISTS;
    default:
        return PROBLEM_INVALID_JOB;
    }
}

static void on_file_written(void *context, const struct error *failure)
{
    struct task *task = context;
    if (failure) {
        char field[32];
        snprintf(field, sizeof field, "files.%zu.path", task->files_written);
        problem_set(&task->result.problem, problem_code_of(failure->number), field, "%s: %s", field,
                    failure->message);
    }
    task->files_written++;
    if (failure || task->cancelled || step_write_files(task) == STEP_DONE)
        task_resume(task);
}

enum step_result step_write_files(struct task *task)
{
    const json_t *file = json_array_get(job_field(&task->job, "files"), task->files_written);
    if (!file)
        return STEP_DONE;
    const char *mode = json_string_value(json_member(file, "mode"));
    AUTO_BUFFER struct buffer decoded = {0};
    sandbox_write_file(task->sandbox, json_string_value(json_member(file, "path")),
                       mode ? (mode_t)strtoul(mode, NULL, 8) : DEFAULT_MODE,
                       content_of(file, "content", &decoded), on_file_written, task);
    return STEP_WAITING;
}

static void on_collected(void *context, const struct collected_file *files, size_t count, bool incomplete)
{
    struct task *task = context;
    task->result.files = alloc_checked(json_array());
    task->result.files_truncated = incomplete;
    for (const struct collected_file *file = files; count > 0; file++, count--)
        json_array_append_new(task->result.files,
                              json_pack("{so sI so* so*}", "path", json_from_bytes(file->path), "size",
                                        (json_int_t)file->size, "sha256",
                                        file->sha256[0] ? json_string(file->sha256) : NULL, "content_base64",
                                        file->content.data ? json_base64(file->content) : NULL));
    task_resume(task);
}

enum step_result step_collect_files(struct task *task)
{
    const json_t *patterns = job_field(&task->job, "collect");
    if (!patterns)
        return STEP_DONE;
    AUTO_STRING_LIST struct string_list globs = {0};
    for (size_t i = 0; i < json_array_size(patterns); i++)
        string_list_add(&globs, json_string_value(json_array_get(patterns, i)));
    struct collect_spec spec = {
        .globs = string_list_items(&globs),
        .max_files = MAX_COLLECTED_FILES,
        .max_content_bytes = (size_t)task->executor->settings->max_record_bytes / 4 * 3,
        .timeout_ms = COLLECT_TIMEOUT_MS,
    };
    sandbox_collect(task->sandbox, &spec, on_collected, task);
    return STEP_WAITING;
}
