/* mount.add and mount.remove, which give a session folders of files called bundles. */
#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/linux/path.h"
#include "worker/guest/channel/launch.h"
#include "worker/ops/files/paths.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"

enum {
    MAX_BUNDLES = 256, /* a writable bundle can take a mount */
    MAX_BUNDLE_PATH_BYTES = 1024,
};

/* A part of the task: the bundle that its job names. */
struct bundle {
    char *path;
    bool is_writable, is_new;
};

static void release_bundles(void *part)
{
    json_decref(*(json_t **)part);
}

/* For the path of each of the session's bundles, whether that bundle is writable. */
static json_t *bundles_of(const struct task *task)
{
    static const struct part_kind kind = {sizeof(json_t *), release_bundles};
    json_t **bundles = parts_get(&task->session->parts, &kind);
    return *bundles ?: (*bundles = alloc_checked(json_object()));
}

static void release_bundle(void *state)
{
    free(((struct bundle *)state)->path);
}

DEFINE_TASK_PART(bundle_of, struct bundle, release_bundle)

static const char *name_of(const struct bundle *bundle)
{
    return bundle->path + sizeof AGENT_BUNDLE_DIR;
}

static char *path_in_bundle(const json_t *file)
{
    return path_confine(json_member_string(file, "path"));
}

/* This comes before the sandbox is opened, so that an invalid job creates no session. */
static enum step_result step_check_paths(struct task *task)
{
    const char *given = job_string(&task->job, "path");
    struct bundle *bundle = bundle_of(task);
    bundle->path = path_normalise(given);
    const char *rest = path_beneath(AGENT_BUNDLE_DIR, bundle->path);
    if (given[0] != '/' || !rest || !*rest || strlen(bundle->path) > MAX_BUNDLE_PATH_BYTES)
        task_fail(task, PROBLEM_INVALID_JOB, "path",
                  "path must be a folder under " AGENT_BUNDLE_DIR ", in at most %d bytes",
                  MAX_BUNDLE_PATH_BYTES);

    const json_t *files = job_field(&task->job, "files");
    for (size_t i = 0; !task_has_problem(task) && i < json_array_size(files); i++) {
        AUTO_FREE char *path = path_in_bundle(json_array_get(files, i));
        AUTO_FREE char *field = alloc_printf("files.%zu.path", i);
        if (!path)
            task_fail(task, PROBLEM_INVALID_JOB, field, "%s must be relative, and stay within the bundle",
                      field);
    }
    return STEP_DONE;
}

static bool is_clear_of_volumes(struct task *task, const char *path)
{
    const struct sandbox_options *options = &task->allocation->options;
    const char *overlap = path_find_overlap(options, path);
    return !overlap || task_fail(task, PROBLEM_NOT_ALLOWED, "path",
                                 "path is at, within or around %s, which is %s and no bundle", overlap,
                                 overlap == options->workdir ? "the working directory" : "a volume");
}

static bool has_room_for(struct task *task, const char *path)
{
    const char *other;
    const json_t *unused;
    json_object_foreach (bundles_of(task), other, unused)
        if (path_overlaps(other, path))
            return task_fail(task, PROBLEM_ALREADY_EXISTS, "path",
                             "bundles cannot be within each other, and there is one at %s", other);
    if (json_object_size(bundles_of(task)) < MAX_BUNDLES)
        return is_clear_of_volumes(task, path);
    task_add_detail(task, "limit", json_integer(MAX_BUNDLES));
    return task_fail(task, PROBLEM_LIMIT_EXCEEDED, "path", "a session can have %d bundles", MAX_BUNDLES);
}

/* The request cannot be cancelled, so that the session always knows which bundles it has. */
static enum step_result ask_agent(struct task *task, const char *verb, file_answered_fn *answered)
{
    const struct bundle *bundle = bundle_of(task);
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(verb, name_of(bundle), FILE_FLAG(bundle->is_writable)),
        .is_for_bundle = true,
        .must_finish = true,
    };
    return task_request_file(task, &request, answered);
}

static void on_removed(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    const struct bundle *bundle = bundle_of(task);
    if (answer->number == 0)
        json_object_del(bundles_of(task), bundle->path);
    if (file_succeeded(task) && file_check_errno(task, answer->number, "path", bundle->path))
        task->result.data = json_object();
    task_resume(task);
}

/* Removes a new bundle that could not be filled. */
static void undo(struct task *task)
{
    if (bundle_of(task)->is_new)
        ask_agent(task, BUNDLE_REMOVE, on_removed);
    else
        task_resume(task);
}

static void on_added(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    struct bundle *bundle = bundle_of(task);
    bundle->is_new = file_check_errno(task, answer->number, "path", bundle->path);
    if (bundle->is_new)
        json_object_set_new(bundles_of(task), bundle->path, json_boolean(bundle->is_writable));
    if (task_check_progress(task))
        task_resume(task);
    else
        undo(task);
}

static enum step_result step_add(struct task *task)
{
    struct bundle *bundle = bundle_of(task);
    const json_t *wanted = job_field(&task->job, "writable");
    const json_t *known = json_object_get(bundles_of(task), bundle->path);
    bundle->is_writable = json_is_true(known ? known : wanted);
    if (!known)
        return has_room_for(task, bundle->path) ? ask_agent(task, BUNDLE_ADD, on_added) : STEP_DONE;
    if (wanted && !json_equal(wanted, known))
        task_fail(task, PROBLEM_ALREADY_EXISTS, "writable",
                  "the bundle is there already and is %s; remove it first",
                  bundle->is_writable ? "writable" : "read-only");
    return STEP_DONE;
}

static void on_put(struct task *task, UNUSED int64_t size)
{
    file_work_of(task)->written++;
    if (task_check_progress(task))
        task_repeat_step(task);
    else
        undo(task);
}

static enum step_result step_fill(struct task *task)
{
    const struct bundle *bundle = bundle_of(task);
    size_t index = file_work_of(task)->written;
    const json_t *file = json_array_get(job_field(&task->job, "files"), index);
    if (!file) {
        task->result.data = json_pack("{ss sb}", "path", bundle->path, "writable", bundle->is_writable);
        return STEP_DONE;
    }
    AUTO_FREE char *at = alloc_printf("files.%zu", index), *path = path_in_bundle(file);
    const struct file_write write = {
        .file = file,
        .at = at,
        .member = "path",
        .before = FILE_ARGUMENTS(BUNDLE_PUT, name_of(bundle), FILE_FLAG(bundle->is_writable), path),
        .is_for_bundle = true,
    };
    return file_write(task, &write, on_put);
}

static enum step_result step_remove(struct task *task)
{
    struct bundle *bundle = bundle_of(task);
    const json_t *known = json_object_get(bundles_of(task), bundle->path);
    bundle->is_writable = json_is_true(known);
    if (known)
        return ask_agent(task, BUNDLE_REMOVE, on_removed);
    if (is_clear_of_volumes(task, bundle->path))
        task_fail(task, PROBLEM_NOT_FOUND, "path", "there is no bundle at %s", bundle->path);
    return STEP_DONE;
}

step_fn *const mount_add_handler[] = {
    step_check_limits, step_check_paths, step_open_sandbox, step_apply_limits, step_add, step_fill, NULL,
};
step_fn *const mount_remove_handler[] = {step_check_paths, step_open_sandbox, step_remove, NULL};
