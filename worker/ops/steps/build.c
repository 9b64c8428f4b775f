/* Prepares the build folder, and compiles within the compile's own limits. */
#include "worker/ops/steps/build.h"

#include "common/alloc/alloc.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/ops/steps/build_reuse.h"
#include "worker/ops/steps/code_end.h"
#include "worker/ops/steps/program.h"
#include "worker/sandbox/sandbox.h"
#include "worker/services/languages/invocation.h"

#include <sys/param.h>

enum {
    CACHE_RECHECK_MS = 20,
    DRIVER_MODE = 0555,
};

static const char *image_of(const struct task *task)
{
    return task->allocation->environment.image;
}

/* Editors on Windows write a byte order mark, which javac and the shells take for code. */
static struct slice code_of(const struct task *task)
{
    return utf8_skip_byte_order_mark(json_slice(job_field(&task->job, "code")));
}

/* Absent where the job may have other files in place of the image's headers. */
static struct slice code_for_cache(const struct task *task)
{
    if (!task->language->caches_headers || !task_has_plain_files(task))
        return (struct slice){0};
    AUTO_JSON json_t *variables = task_variables(task);
    bool has_path = json_member(variables, "CPATH") || json_member(variables, "CPLUS_INCLUDE_PATH");
    return has_path ? (struct slice){0} : code_of(task);
}

static struct invocation invocation_of(const struct task *task, const json_t *words)
{
    AUTO_JSON json_t *variables = task_variables(task);
    return invocation_make(&(struct invocation_request){
        .language = task->language,
        .words = words,
        .is_compile = words == task->language->compile,
        .has_cases = job_field(&task->job, "cases") != NULL,
        .startup = words == task->language->run ? task->language->startup : 0,
        .image = image_of(task),
        .image_env = sandbox_image_env(task->sandbox),
        .limits = &task->limits,
        .code = code_of(task),
        .variables = variables,
        .cache_dir = languages_cache_dir(task->executor->services.languages, task->language, image_of(task),
                                         code_for_cache(task)),
    });
}

static struct program_spec program_of(const struct task *task, const struct invocation *invocation)
{
    return (struct program_spec){
        .argv = string_list_items(&invocation->argv),
        .env = string_list_items(&invocation->env),
        .code_name = invocation->file,
        .code = code_of(task),
    };
}

static enum step_result step_await_cache(struct task *task)
{
    if (languages_prepare_cache(task->executor->services.languages, task->language, image_of(task),
                                code_for_cache(task)))
        return STEP_DONE;
    return task_retry_after(task, CACHE_RECHECK_MS);
}

static void on_build_folder_changed(void *context, const struct error *failure)
{
    struct task *task = context;
    if (failure)
        problem_set(&task->result.problem, failure->number == ENOSPC ? PROBLEM_NO_SPACE : PROBLEM_NOT_ALLOWED,
                    NULL, "cannot prepare the build folder " LANGUAGE_BUILD_DIR ": %s", failure->message);
    task_resume(task);
}

/* So that nothing of a session's earlier job can run in place of this one's code, or fill the disk. */
static enum step_result step_reset_build_folder(struct task *task)
{
    if (!task->language->compile && !task->language->driver_name)
        return STEP_DONE;
    sandbox_reset_folder(task->sandbox, LANGUAGE_BUILD_DIR, on_build_folder_changed, task);
    return STEP_WAITING;
}

static enum step_result step_write_driver(struct task *task)
{
    const struct language *language = task->language;
    if (!language->driver_name)
        return STEP_DONE;
    AUTO_FREE char *path = alloc_printf(LANGUAGE_BUILD_DIR "/%s", language->driver_name);
    sandbox_write_file(task->sandbox, path, DRIVER_MODE, buffer_slice(&language->driver),
                       on_build_folder_changed, task);
    return STEP_WAITING;
}

/* What is tight for the code must not starve its compiler. */
static enum step_result step_apply_compile_limits(struct task *task)
{
    if (!task->language->compile)
        return STEP_DONE;
    const int64_t *usual = allocation_usual_limits(task->allocation)->of;
    int64_t *limit = task->limits.of;
    limit[LIMIT_TIMEOUT_MS] = limit[LIMIT_COMPILE_TIMEOUT_MS];
    limit[LIMIT_MEMORY_MIB] = limit[LIMIT_COMPILE_MEMORY_MIB];
    limit[LIMIT_CPU_MS] = LIMIT_UNSET;
    limit[LIMIT_CPUS] = MAX(limit[LIMIT_CPUS], usual[LIMIT_CPUS]);
    limit[LIMIT_PIDS] = MAX(limit[LIMIT_PIDS], usual[LIMIT_PIDS]);
    return step_apply_limits(task);
}

static void on_compile_end(void *context, struct program_end *end)
{
    struct task *task = context;
    AUTO_FREE struct result *compile = NEW(struct result);
    if (task_take_code_end(task, task->language->compile, end, compile)) {
        if (end->limit_hit != LIMIT_NONE)
            compile->limit_hit =
                end->limit_hit == LIMIT_MEMORY_MIB ? LIMIT_COMPILE_MEMORY_MIB : LIMIT_COMPILE_TIMEOUT_MS;
        task->result.compile = TAKE_PTR(compile);
    }
    task_resume(task);
}

/* The code is on standard input too: a compiler that reads it there finds modules in the working directory.
 */
static enum step_result step_compile(struct task *task)
{
    if (!task->language->compile)
        return STEP_DONE;
    AUTO_INVOCATION struct invocation invocation = invocation_of(task, task->language->compile);
    struct program_spec program = program_of(task, &invocation);
    program.input = program.code;
    return task_start_program(task, program, on_compile_end);
}

static enum step_result step_restore_limits(struct task *task)
{
    if (!task->language->compile)
        return STEP_DONE;
    task->limits =
        limits_override(task->session ? &task->session->limits : allocation_usual_limits(task->allocation),
                        &task->job.limits);
    return step_apply_limits(task);
}

static enum step_result step_judge_compile(struct task *task)
{
    if (task->result.compile && task->result.compile->status != STATUS_OK) {
        task->result.status = STATUS_COMPILE_ERROR;
        task_stop(task);
    }
    return STEP_DONE;
}

static enum step_result step_compile_unless_reused(struct task *task)
{
    static step_fn *const compiling[] = {
        step_await_cache,    step_write_driver,  step_apply_compile_limits, step_compile,
        step_restore_limits, step_judge_compile, step_keep_build,           NULL,
    };
    return task->result.compile ? STEP_DONE : task_call_steps(task, compiling);
}

enum step_result step_build(struct task *task)
{
    static step_fn *const steps[] = {step_reset_build_folder, step_reuse_build, step_compile_unless_reused,
                                     NULL};
    return task_call_steps(task, steps);
}

enum step_result task_run_code(struct task *task, const json_t *args, sandbox_output_fn *on_output,
                               sandbox_ended_fn *ended)
{
    AUTO_INVOCATION struct invocation invocation = invocation_of(task, task->language->run);
    string_list_add_json(&invocation.argv, args);
    struct program_spec program = program_of(task, &invocation);
    program.startup = task->language->startup;
    program.on_output = on_output;
    return task_start_program(task, program, ended);
}
