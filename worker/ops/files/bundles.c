/* mount.add and mount.remove. The agent's bundle.c says what keeps a bundle read-only. */
#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/linux/path.h"
#include "worker/guest/channel/launch.h"
#include "worker/ops/files/places.h"
#include "worker/ops/steps/file_write.h"
#include "worker/ops/steps/steps.h"

enum {
    MAX_BUNDLES = 256, /* a writable one can take a mount */
    MAX_BUNDLE_PATH_BYTES = 1024,
};

/* A session's. */
struct shelf {
    json_t *bundles; /* by path: whether it is writable */
};

/* A task's. */
struct bundle {
    char *path;
    bool is_writable, is_new;
};

static void release_shelf(void *part)
{
    json_decref(((struct shelf *)part)->bundles);
}

static json_t *bundles_of(const struct task *task)
{
    static const struct part_kind kind = {sizeof(struct shelf), release_shelf};
    struct shelf *shelf = parts_get(&task->session->parts, &kind);
    if (!shelf->bundles)
        shelf->bundles = alloc_checked(json_object());
    return shelf->bundles;
}

static void release_bundle(void *state)
{
    free(((struct bundle *)state)->path);
}

static struct bundle *bundle_of(struct task *task)
{
    static const struct part_kind kind = {sizeof(struct bundle), release_bundle};
    return parts_get(&task->parts, &kind);
}

static const char *name_of(const struct bundle *bundle)
{
    return bundle->path + sizeof AGENT_BUNDLE_DIR;
}

static char *path_in_bundle(const json_t *file)
{
    return path_confine(json_string_value(json_member(file, "path")));
}

/* Before the sandbox, so that a job which makes no sense creates no session. */
static enum step_result step_check_paths(struct task *task)
{
    struct problem *problem = &task->result.problem;
    const char *given = file_job_text(task, "path");
    struct bundle *bundle = bundle_of(task);
    bundle->path = path_normalise(given);
    const char *rest = path_beneath(AGENT_BUNDLE_DIR, bundle->path);
    if (given[0] != '/' || !rest || !*rest || strlen(bundle->path) > MAX_BUNDLE_PATH_BYTES)
        problem_set(problem, PROBLEM_INVALID_JOB, "path",
                    "path must be a folder under " AGENT_BUNDLE_DIR ", in at most %d bytes",
                    MAX_BUNDLE_PATH_BYTES);

    const json_t *files = job_field(&task->job, "files");
    for (size_t i = 0; problem->code == PROBLEM_NONE && i < json_array_size(files); i++) {
        AUTO_FREE char *path = path_in_bundle(json_array_get(files, i));
        AUTO_FREE char *field = alloc_printf("files.%zu.path", i);
        if (!path)
            problem_set(problem, PROBLEM_INVALID_JOB, field,
                        "%s must be relative, and stay within the bundle", field);
    }
    return STEP_DONE;
}

static bool is_clear_of_volumes(struct task *task, const char *path)
{
    CLEANUP(file_places_release) struct file_places places = file_places_of(task->allocation);
    const char *place = file_places_overlap(&places, path);
    return !place || problem_set(&task->result.problem, PROBLEM_NOT_ALLOWED, "path",
                                 "path is at, within or around %s, which is %s and no bundle", place,
                                 place == places.workdir ? "the working directory" : "a volume");
}

static bool has_room_for(struct task *task, const char *path)
{
    struct problem *problem = &task->result.problem;
    const char *other;
    const json_t *unused;
    json_object_foreach (bundles_of(task), other, unused)
        if (paths_overlap(other, path))
            return problem_set(problem, PROBLEM_ALREADY_EXISTS, "path",
                               "bundles cannot be within each other, and there is one at %s", other);
    if (json_object_size(bundles_of(task)) < MAX_BUNDLES)
        return is_clear_of_volumes(task, path);
    problem_add_detail(problem, "limit", json_integer(MAX_BUNDLES));
    return problem_set(problem, PROBLEM_LIMIT_EXCEEDED, "path", "a session can have %d bundles", MAX_BUNDLES);
}

/* It is never cancelled, so that the session knows what it has. */
static enum step_result ask_agent(struct task *task, const char *verb, file_answered_fn *answered)
{
    const struct bundle *bundle = bundle_of(task);
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(verb, name_of(bundle), FILE_FLAG(bundle->is_writable)),
        .is_for_bundle = true,
        .must_finish = true,
    };
    sandbox_file_request(task->sandbox, &request, answered, task);
    return STEP_WAITING;
}

static void on_removed(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    const struct bundle *bundle = bundle_of(task);
    if (answer->number == 0)
        json_object_del(bundles_of(task), bundle->path);
    if (file_succeeded(task) && file_accept(task, answer->number, "path", bundle->path))
        task->result.data = json_object();
    task_resume(task);
}

/* A new bundle is there whole or not at all. */
static enum step_result undo(struct task *task)
{
    const struct bundle *bundle = bundle_of(task);
    return bundle->is_new ? ask_agent(task, BUNDLE_REMOVE, on_removed) : STEP_DONE;
}

static void on_added(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    struct bundle *bundle = bundle_of(task);
    bundle->is_new = file_accept(task, answer->number, "path", bundle->path);
    if (bundle->is_new)
        json_object_set_new(bundles_of(task), bundle->path, json_boolean(bundle->is_writable));
    if (file_accept_content(task) || undo(task) == STEP_DONE)
        task_resume(task);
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
        problem_set(&task->result.problem, PROBLEM_ALREADY_EXISTS, "writable",
                    "the bundle is there already and is %s; remove it first",
                    bundle->is_writable ? "writable" : "read-only");
    return STEP_DONE;
}

static void on_put(struct task *task, UNUSED int64_t size)
{
    file_work_of(task)->written++;
    if (file_accept_content(task))
        task_repeat_step(task);
    else if (undo(task) == STEP_DONE)
        task_resume(task);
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
    return file_write(task, &write, on_put) == STEP_WAITING ? STEP_WAITING : undo(task);
}

static enum step_result step_remove(struct task *task)
{
    struct bundle *bundle = bundle_of(task);
    const json_t *known = json_object_get(bundles_of(task), bundle->path);
    bundle->is_writable = json_is_true(known);
    if (known)
        return ask_agent(task, BUNDLE_REMOVE, on_removed);
    if (is_clear_of_volumes(task, bundle->path))
        problem_set(&task->result.problem, PROBLEM_NOT_FOUND, "path", "there is no bundle at %s",
                    bundle->path);
    return STEP_DONE;
}

step_fn *const mount_add_handler[] = {
    step_check_limits, step_check_paths, step_open_sandbox, step_apply_limits, step_add, step_fill, NULL,
};
step_fn *const mount_remove_handler[] = {step_check_paths, step_open_sandbox, step_remove, NULL};
