/*
 * The language's own tool does the work, in the sandbox and as its user, and can reach the mirror while it
 * runs. A separate program then removes the scratch folder and undoes a failed install, so that a tool that
 * was killed leaves nothing behind either.
 */
#include "worker/ops/packages/install.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "worker/guest/channel/launch.h"
#include "worker/ops/steps/program.h"
#include "worker/services/mirror/mirror.h"
#include "worker/services/packages/installer.h"
#include "worker/services/packages/packages.h"

#include <sys/param.h>

enum {
    INSTALL_TIMEOUT_MS = 300000,
    CLEAN_UP_TIMEOUT_MS = 30000,
    DRIVER_MODE = 0444,
};

#define TRANSACTION_SCRIPT INSTALL_SCRATCH_DIR "/transaction.sh"
#define TOOL_IS_MISSING "sandq: the tool is missing\n" /* as the drivers print it */

extern const char install_transaction_driver[];

/* A part of the task. */
struct install {
    const struct driver_file *next_file;
    struct mirror_client mirror;
    struct grant grant;
};

DEFINE_TASK_PART(install_of, struct install, NULL)

static const json_t *packages_of(const struct task *task)
{
    return job_field(&task->job, "packages");
}

static const struct tool_setup *setup_of(const struct task *task)
{
    return packages_find_setup(task->executor->services.packages, task->language->installer);
}

/* False for a `run` with `packages`, whose result and time limits are those of its code. */
static bool is_install_job(const struct task *task)
{
    return !job_field(&task->job, "code");
}

static enum step_result step_check_installer(struct task *task)
{
    const struct tool_setup *setup = setup_of(task);
    if (!setup)
        task_fail(task, PROBLEM_INVALID_JOB, "packages", "there is no installer for %s packages",
                  task->language->name);
    else if (!task->executor->settings->allow_install)
        task_fail(task, PROBLEM_NOT_ALLOWED, "packages",
                  "the operator does not let jobs install packages (--no-allow-install)");
    else if (setup->is_broken)
        task_fail(task, PROBLEM_NOT_ALLOWED, "packages",
                  "the worker's own settings for %s are unusable; its log says why", setup->installer->name);
    return STEP_DONE;
}

static void release_installed(void *part)
{
    json_decref(*(json_t **)part);
}

/* For each installer, the names in the session's last install. Earlier ones may have been replaced since. */
static json_t *installed_in(struct session *session)
{
    static const struct part_kind kind = {sizeof(json_t *), release_installed};
    json_t **installed = parts_get(&session->parts, &kind);
    return *installed ?: (*installed = json_object());
}

static bool is_installed(const struct task *task)
{
    const json_t *names =
        task->session ? json_member(installed_in(task->session), task->language->installer) : NULL;
    for (size_t i = 0; i < json_array_size(packages_of(task)); i++)
        if (!json_member(names, json_string_value(json_array_get(packages_of(task), i))))
            return false;
    return true;
}

static void record_install(struct task *task, bool succeeded)
{
    json_t *names = json_object();
    for (size_t i = 0; succeeded && i < json_array_size(packages_of(task)); i++)
        json_object_set_new(names, json_string_value(json_array_get(packages_of(task), i)), json_true());
    json_object_set_new(installed_in(task->session), task->language->installer, names);
}

static void clean_up(struct task *task);

static void on_cleaned_up(void *task, struct program_end *end)
{
    /* A cancel must not leave the session's packages half restored. */
    if (end->cancelled)
        clean_up(task);
    else
        task_resume(task);
}

/* The script is an argument here, since the disk may have had no room for it. */
static void clean_up(struct task *task)
{
    static const char *const argv[] = {"/bin/sh", "-c", install_transaction_driver, "sh", "finish", NULL};
    struct program_spec program = {
        .argv = argv,
        .env = string_list_items(&setup_of(task)->env),
        .cwd = SANDBOX_HOME,
        .limits = task->limits,
    };
    program.limits.of[LIMIT_TIMEOUT_MS] = CLEAN_UP_TIMEOUT_MS;
    program.limits.of[LIMIT_CPU_MS] = LIMIT_UNSET;
    sandbox_run(task->sandbox, &program, on_cleaned_up, task);
}

static bool stderr_ends_with(const struct program_end *end, const char *text)
{
    struct slice err = buffer_slice(&end->err.head), last = slice_of(text);
    return text && err.size >= last.size &&
           slice_equal((struct slice){err.data + err.size - last.size, last.size}, last);
}

static bool lacks_tool(const struct installer *installer, const struct program_end *end)
{
    return end->not_found ||
           (end->exit_code > 0 && end->out.total == 0 &&
            (stderr_ends_with(end, TOOL_IS_MISSING) || stderr_ends_with(end, installer->missing)));
}

static bool shows_output(struct task *task)
{
    return is_install_job(task) && task_event_writer(task);
}

/* pip reports an index that it cannot read as one that lacks the package. */
static void add_mirror_failure(struct task *task, struct program_end *end)
{
    const struct install *install = install_of(task);
    if (!*install->mirror.failure.reason)
        return;
    AUTO_FREE char *line = alloc_printf("sandq: %s\n", install->mirror.failure.reason);
    output_append(&end->err, line, strlen(line));
    if (shows_output(task))
        task_show_output(task, true, slice_of(line));
}

static void on_tool_ended(void *context, struct program_end *end)
{
    struct task *task = context;
    const struct installer *installer = setup_of(task)->installer;
    bool succeeded = end->exit_code == 0 && end->limit_hit == LIMIT_NONE && !end->cancelled;
    if (task->session)
        record_install(task, succeeded);
    if (succeeded)
        sandbox_add_to_path(task->sandbox, installer->program_dir);
    else
        add_mirror_failure(task, end);

    if (end->bad_cwd)
        task_fail(task, PROBLEM_NOT_ALLOWED, "packages", SANDBOX_HOME ": %s", end->bad_cwd->message);
    else if (end->lacked_memory)
        task_may_take_end(task, end);
    else if (lacks_tool(installer, end))
        task_fail(task, PROBLEM_LANGUAGE_UNAVAILABLE, "packages",
                  "the sandbox's image has no %s, so it cannot install packages", installer->name);
    else if (!succeeded || is_install_job(task))
        result_take_end(&task->result, end);
    else if (task->session)
        session_add_usage(task->session, end->usage);
    if (!succeeded)
        task_stop(task);
    clean_up(task);
}

static struct limits limits_of(const struct task *task)
{
    struct limits limits = task->limits;
    if (!is_install_job(task) || task->job.limits.of[LIMIT_TIMEOUT_MS] == LIMIT_UNSET)
        limits.of[LIMIT_TIMEOUT_MS] = MIN(INSTALL_TIMEOUT_MS, task->executor->ceilings.of[LIMIT_TIMEOUT_MS]);
    if (!is_install_job(task) || task->job.limits.of[LIMIT_CPU_MS] == LIMIT_UNSET)
        limits.of[LIMIT_CPU_MS] = LIMIT_UNSET;
    return limits;
}

static void run_tool(struct task *task)
{
    const struct tool_setup *setup = setup_of(task);
    const struct install *install = install_of(task);
    AUTO_STRING_LIST struct string_list argv = {0};
    tool_setup_add(&argv, (const char *const[]){"/bin/sh", (TRANSACTION_SCRIPT), "run",
                                                setup->installer->saved_paths, NULL});
    tool_setup_add(&argv, string_list_items(&setup->command));
    string_list_add(&argv, "--");
    for (size_t i = 0; i < json_array_size(packages_of(task)); i++)
        string_list_add(&argv, json_string_value(json_array_get(packages_of(task), i)));

    const struct program_spec program = {
        .argv = string_list_items(&argv),
        .env = string_list_items(&setup->env),
        .cwd = SANDBOX_HOME,
        .limits = limits_of(task),
        .grant = &install->grant,
        .on_output = shows_output(task) ? task_show_output : NULL,
    };
    sandbox_run(task->sandbox, &program, on_tool_ended, task);
}

static void on_file_written(void *context, const struct error *failure)
{
    struct task *task = context;
    struct install *install = install_of(task);
    const struct driver_file *next = install->next_file++;
    if (failure) {
        bool is_full = failure->number == ENOSPC || failure->number == ENOMEM;
        task_fail(task, is_full ? PROBLEM_NO_SPACE : PROBLEM_NOT_ALLOWED, "packages",
                  "an install needs " INSTALL_SCRATCH_DIR ": %s", failure->message);
    }
    /* The executor sets this status only if a step is left, and this may be the last. */
    if (task->cancelled)
        task->result.status = STATUS_CANCELLED;
    if (failure || task->cancelled)
        clean_up(task);
    else if (next->path)
        sandbox_write_file(task->sandbox, next->path, DRIVER_MODE, slice_of(next->text), on_file_written,
                           task);
    else
        run_tool(task);
}

enum step_result step_install_packages(struct task *task)
{
    if (json_array_size(packages_of(task)) == 0)
        return STEP_DONE;
    step_check_installer(task);
    if (task_has_problem(task) || (!is_install_job(task) && is_installed(task)))
        return STEP_DONE;
    struct install *install = install_of(task);
    install->next_file = setup_of(task)->installer->files;
    install->mirror = mirror_client_of(packages_mirror(task->executor->services.packages));
    install->grant = (struct grant){.kind = GRANT_MIRROR, .mirror = &install->mirror.server};
    sandbox_write_file(task->sandbox, TRANSACTION_SCRIPT, DRIVER_MODE, slice_of(install_transaction_driver),
                       on_file_written, task);
    return STEP_WAITING;
}

step_fn *const install_handler[] = {
    step_check_limits,
    step_choose_language,
    step_check_installer,
    step_open_sandbox,
    step_apply_limits,
    step_install_packages,
    NULL,
};
