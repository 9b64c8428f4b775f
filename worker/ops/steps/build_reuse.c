#include "worker/ops/steps/build_reuse.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "worker/ops/steps/file_work.h"
#include "worker/services/languages/invocation.h"
#include "worker/services/languages/program_cache.h"

static struct program_cache *cache_of(const struct task *task)
{
    return languages_programs(task->executor->services.languages);
}

static const json_t *setting(const struct task *task, const char *name)
{
    return json_member(task->allocation->environment.fields, name);
}

bool task_has_plain_files(const struct task *task)
{
    const struct policy *policy = &task->executor->policy;
    for (size_t i = 0; i < policy->volume_count; i++)
        if (policy->volumes[i].path)
            return false;
    return json_array_size(setting(task, "volumes")) == 0 &&
           !json_is_false(setting(task, "read_only_rootfs"));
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
    return !reads_the_clock(json_slice(job_field(job, "code")));
}

/* Only where the job says all that the compiler can see. Another image may have been rebuilt under its name.
 */
static bool may_reuse(const struct task *task)
{
    const char *usual_image = languages_image_for(task->executor->services.languages, task->language);
    if (!usual_image)
        usual_image = runtime_default_image(task->executor->services.runtime);
    return task->language->compile && task->language->is_reusable && !task->session &&
           program_cache_entry_bytes(cache_of(task)) > 0 && task_has_plain_files(task) &&
           strcmp(task->allocation->environment.image, usual_image) == 0 &&
           slice_is(json_slice(setting(task, "network")), "none") &&
           json_array_size(job_field(&task->job, "packages")) == 0 && has_fixed_sources(&task->job);
}

/* The limits are those under which a compile could fail, or say less. */
static void make_key(const struct task *task, char key[SHA256_TEXT_SIZE])
{
    static const char *const fields[] = {"code", "files", "env", "cwd"};
    static const enum limit limits[] = {LIMIT_COMPILE_TIMEOUT_MS, LIMIT_COMPILE_MEMORY_MIB, LIMIT_CPUS,
                                        LIMIT_DISK_MIB, LIMIT_OUTPUT_BYTES};
    AUTO_JSON json_t *parts = alloc_checked(
        json_pack("[o s s? O b]", json_from_bytes(job_tenant(&task->job)), task->language->name,
                  languages_version(task->executor->services.languages, task->language),
                  task->allocation->environment.fields, job_field(&task->job, "cases") != NULL));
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
    file_accept(task, answer->number, NULL, LANGUAGE_BUILD_DIR);
    task_resume(task);
}

enum step_result step_reuse_build(struct task *task)
{
    if (!may_reuse(task))
        return STEP_DONE;
    char key[SHA256_TEXT_SIZE];
    make_key(task, key);
    const struct built_program *program = program_cache_find(cache_of(task), key);
    if (!program)
        return STEP_DONE;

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
    sandbox_file_request(task->sandbox, &request, on_unpacked, task);
    return STEP_WAITING;
}

/* A program that is too large, say, is just not kept. */
static void on_packed(void *context, const struct file_answer *answer)
{
    struct task *task = context;
    if (answer->number == 0) {
        char key[SHA256_TEXT_SIZE];
        make_key(task, key);
        const struct result *compile = task->result.compile;
        program_cache_add(cache_of(task), key,
                          &(struct built_program){answer->bytes, compile->out, compile->err});
    }
    task_resume(task);
}

enum step_result step_keep_build(struct task *task)
{
    if (!may_reuse(task))
        return STEP_DONE;
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_PACK, LANGUAGE_BUILD_DIR),
        .max_answer = program_cache_entry_bytes(cache_of(task)),
    };
    sandbox_file_request(task->sandbox, &request, on_packed, task);
    return STEP_WAITING;
}
