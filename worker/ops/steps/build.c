/* A compile has limits of its own. Its output is kept in the compile cache if a later job may reuse it. */
#include "worker/ops/steps/build.h"

#include "common/alloc/alloc.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/program.h"
#include "worker/services/languages/catalog/invocation.h"
#include "worker/services/languages/compile_cache.h"

#include <sys/param.h>

enum {
    CACHE_RECHECK_MS = 20,
    DRIVER_MODE = 0555,
};

static struct compile_cache *cache_of(const struct task *task)
{
    return languages_compile_cache(task->executor->services.languages);
}

/* Whether the sandbox has just the image's files, apart from those that the job itself brings. */
static bool has_plain_files(const struct task *task)
{
    return task->allocation->options.mount_count == 0 && !task->allocation->options.has_writable_root;
}

static bool reads_the_clock(struct slice text)
{
    static const char *const macros[] = {"__TIME", "__DATE__"};
    for (size_t i = 0; i < LENGTH_OF(macros); i++)
        if (text.data && memmem(text.data, text.size, macros[i], strlen(macros[i])))
            return true;
    return false;
}

static bool has_fixed_sources(const struct job *job)
{
    const json_t *files = job_field(job, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        if (json_member(file, "url") || reads_the_clock(json_slice(json_member(file, "content"))))
            return false;
    }
    return !reads_the_clock(job_slice(job, "code"));
}

/* The job must state all that the compiler can see. An image that a job names may have been rebuilt. */
static bool may_reuse(const struct task *task)
{
    const char *usual_image = languages_image_for(task->executor->services.languages, task->language);
    if (!usual_image)
        usual_image = runtime_default_image(task->executor->services.runtime);
    return task->language->compile && task->language->is_reusable && !task->session &&
           compile_cache_entry_bytes(cache_of(task)) > 0 && has_plain_files(task) &&
           strcmp(task->allocation->options.image, usual_image) == 0 &&
           slice_is(json_slice(json_member(task->allocation->options.fields, "network")), "none") &&
           json_array_size(job_field(&task->job, "packages")) == 0 && has_fixed_sources(&task->job);
}

/* The key includes each limit under which a compile could fail, or print less. */
static void make_key(const struct task *task, char key[SHA256_TEXT_SIZE])
{
    static const char *const fields[] = {"code", "files", "env", "cwd"};
    static const enum limit limits[] = {LIMIT_COMPILE_TIMEOUT_MS, LIMIT_COMPILE_MEMORY_MIB, LIMIT_CPUS,
                                        LIMIT_DISK_MIB, LIMIT_OUTPUT_BYTES};
    AUTO_JSON json_t *parts =
        alloc_checked(json_pack("[o s s? O b]", json_from_bytes(job_tenant(&task->job)), task->language->name,
                                languages_version(task->executor->services.languages, task->language),
                                task->allocation->options.fields, job_field(&task->job, "cases") != NULL));
    for (size_t i = 0; i < LENGTH_OF(fields); i++)
        alloc_require(json_array_append(parts, job_field(&task->job, fields[i]) ?: json_null()) == 0);
    for (size_t i = 0; i < LENGTH_OF(limits); i++)
        alloc_require(json_array_append_new(parts, json_integer(task->limits.of[limits[i]])) == 0);
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, parts);
    alloc_require(!text.failed);
    sha256_text(buffer_slice(&text), key);
}

static void on_unpacked(void *task, const struct file_answer *answer)
{
    file_check_errno(task, answer->number, NULL, LANGUAGE_BUILD_DIR);
    task_resume(task);
}

static enum step_result reuse_build(struct task *task, const struct built_program *program)
{
    task->result.compile = NEW(struct result);
    *task->result.compile = (struct result){
        .ran = true,
        .is_cached = true,
        .limit_hit = LIMIT_NONE,
        .out = output_copy(&program->out),
        .err = output_copy(&program->err),
    };
    const struct file_request request = {
        .arguments =
            FILE_ARGUMENTS(FILE_UNPACK, FILE_NUMBER((int64_t)program->archive.size), FILE_FLAG(false)),
        .input = program->archive,
    };
    return task_request_file(task, &request, on_unpacked);
}

/* A failure, as for a program that is too large, only means that the program is not cached. */
static void on_packed(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    if (answer->number == 0) {
        char key[SHA256_TEXT_SIZE];
        make_key(task, key);
        const struct result *compile = task->result.compile;
        compile_cache_add(cache_of(task), key,
                          &(struct built_program){answer->bytes, compile->out, compile->err});
    }
    task_resume(task);
}

/* This comes straight after the compile, before any of the job's code can change the build folder. */
static enum step_result step_keep_build(struct task *task)
{
    if (!may_reuse(task))
        return STEP_DONE;
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_PACK, LANGUAGE_BUILD_DIR),
        .max_answer = compile_cache_entry_bytes(cache_of(task)),
    };
    return task_request_file(task, &request, on_packed);
}

static const char *image_of(const struct task *task)
{
    return task->allocation->options.image;
}

/* Editors on Windows write a byte order mark, which javac and the shells take for code. */
static struct slice code_of(const struct task *task)
{
    return utf8_skip_byte_order_mark(job_slice(&task->job, "code"));
}

/* The code from which to choose cached headers. It is absent if the job may have replaced the image's. */
static struct slice code_for_cache(const struct task *task)
{
    if (!task->language->caches_headers || !has_plain_files(task))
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
        task_fail(task, failure->number == ENOSPC ? PROBLEM_NO_SPACE : PROBLEM_NOT_ALLOWED, NULL,
                  "cannot prepare the build folder " LANGUAGE_BUILD_DIR ": %s", failure->message);
    task_resume(task);
}

/* Nothing from a session's earlier job may run in place of this job's code, or fill the disk. */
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

/* Limits that are tight for the code must not starve its compiler. */
static enum step_result step_apply_compile_limits(struct task *task)
{
    const int64_t *usual = allocation_default_limits(task->allocation)->of;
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

/* The code is also on stdin: a compiler that reads it there finds modules in the working directory. */
static enum step_result step_compile(struct task *task)
{
    AUTO_INVOCATION struct invocation invocation = invocation_of(task, task->language->compile);
    struct program_spec program = program_of(task, &invocation);
    program.input = program.code;
    return task_start_program(task, program, on_compile_end);
}

static enum step_result step_restore_limits(struct task *task)
{
    task->limits =
        limits_override(task->session ? &task->session->limits : allocation_default_limits(task->allocation),
                        &task->job.limits);
    return step_apply_limits(task);
}

static enum step_result step_check_compile(struct task *task)
{
    if (task->result.compile->status != STATUS_OK) {
        task->result.status = STATUS_COMPILE_ERROR;
        task_stop(task);
    }
    return STEP_DONE;
}

static enum step_result step_reuse_or_compile(struct task *task)
{
    static step_fn *const interpreting[] = {step_await_cache, step_write_driver, NULL};
    static step_fn *const compiling[] = {
        step_await_cache,    step_write_driver,  step_apply_compile_limits, step_compile,
        step_restore_limits, step_check_compile, step_keep_build,           NULL,
    };
    if (may_reuse(task)) {
        char key[SHA256_TEXT_SIZE];
        make_key(task, key);
        const struct built_program *program = compile_cache_find(cache_of(task), key);
        if (program)
            return reuse_build(task, program);
    }
    return task_call_steps(task, task->language->compile ? compiling : interpreting);
}

enum step_result step_build(struct task *task)
{
    static step_fn *const steps[] = {step_reset_build_folder, step_reuse_or_compile, NULL};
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
