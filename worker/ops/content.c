#include "worker/ops/content.h"

#include "common/base/alloc.h"
#include "common/base/base64.h"
#include "common/protocol/json_text.h"
#include "worker/blobs/fetch.h"
#include "worker/ops/task_errand.h"

enum {
    MAX_GROWN_IN_MEMORY_BYTES = 4 << 20,
};

static const struct {
    const char *text, *base64, *blob, *url;
} members[] = {
    [CONTENT_OF_FILE] = {"content", "content_base64", "blob", "url"},
    [CONTENT_OF_STDIN] = {"stdin", "stdin_base64", "stdin_blob", NULL},
    [CONTENT_OF_EXPECTED] = {"expected_stdout", "expected_base64", "expected_blob", NULL},
};

/* Who waits for the task's errand. */
struct content_wait {
    char field[64];
    struct content *content;
    content_done_fn *loaded;
    content_stored_fn *stored;
};

/* A blob on its way out of the store, or into it. */
struct carriage {
    struct errand errand;
    struct vault vault;
    struct hashed digest;
    struct blob_file file;
};

void content_release(struct content *content)
{
    if (content->is_file)
        blob_file_close(&(struct blob_file){content->fd, content->size, content->spool});
    buffer_release(&content->decoded);
    *content = (struct content){0};
}

void content_abandon(struct task *task)
{
    errand_destroy(TAKE_PTR(task->errand));
    free(TAKE_PTR(task->content_wait));
    if (task->input)
        content_release(task->input);
    free(TAKE_PTR(task->input));
}

static void release_carriage(struct errand *errand)
{
    blob_file_close(&((struct carriage *)errand)->file);
}

static struct carriage *carriage_new(const struct task *task, const struct errand_kind *kind)
{
    struct carriage *carriage = errand_new(&task->executor->blobs->errands, kind);
    carriage->vault = task_vault(task, &carriage->errand);
    carriage->file.fd = -1;
    return carriage;
}

static void take_file(struct content *content, struct blob_file file)
{
    *content = (struct content){.is_file = true, .fd = file.fd, .size = file.size, .spool = file.spool};
}

static void open_blob(struct errand *errand)
{
    struct carriage *carriage = (struct carriage *)errand;
    struct error error;
    if (vault_open(&carriage->vault, &carriage->digest, &carriage->file, &error) < 0)
        blobs_explain(&error, &errand->problem);
}

static void on_blob_open(void *context)
{
    struct task *task = context;
    AUTO_FREE struct content_wait *wait = TAKE_PTR(task->content_wait);
    CLEANUP(errand_destroy_at) struct errand *errand = task_end_errand(task, wait->field);
    if (errand)
        take_file(wait->content,
                  TAKE_AND_LEAVE(((struct carriage *)errand)->file, (struct blob_file){.fd = -1}));
    wait->loaded(task);
}

static enum step_result load_blob(struct task *task, struct slice name)
{
    static const struct errand_kind kind = {sizeof(struct carriage), open_blob, NULL, release_carriage};
    if (!task_has_store(task, task->content_wait->field)) {
        free(TAKE_PTR(task->content_wait));
        return STEP_DONE;
    }
    struct carriage *carriage = carriage_new(task, &kind);
    carriage->digest = blob_name_digest(name);
    errand_run(&carriage->errand);
    return task_await_errand(task, &carriage->errand, on_blob_open);
}

static void on_fetched(void *context)
{
    struct task *task = context;
    AUTO_FREE struct content_wait *wait = TAKE_PTR(task->content_wait);
    CLEANUP(errand_destroy_at) struct errand *errand = task_end_errand(task, wait->field);
    if (errand)
        take_file(wait->content, blob_file_of_spool(fetch_take_spool(errand)));
    wait->loaded(task);
}

static void load_inline(const json_t *object, enum content_form form, struct content *content)
{
    struct slice encoded = json_slice(json_member(object, members[form].base64));
    /* The job was validated, so only memory can be lacking. */
    if (encoded.data)
        alloc_require(base64_decode(&content->decoded, encoded));
    content->bytes =
        encoded.data ? buffer_slice(&content->decoded) : json_slice(json_member(object, members[form].text));
    content->size = (int64_t)content->bytes.size;
}

enum step_result content_load(struct task *task, const json_t *object, enum content_form form,
                              const char *path, struct content *content, content_done_fn *done)
{
    content_release(content);
    const json_t *blob = json_member(object, members[form].blob);
    const json_t *url = members[form].url ? json_member(object, members[form].url) : NULL;
    if (!blob && !url) {
        load_inline(object, form, content);
        return STEP_DONE;
    }

    struct content_wait *wait = task->content_wait = NEW(struct content_wait);
    *wait = (struct content_wait){.content = content, .loaded = done};
    snprintf(wait->field, sizeof wait->field, "%s%s%s", path, *path ? "." : "",
             blob ? members[form].blob : members[form].url);
    if (blob)
        return load_blob(task, json_slice(blob));
    const struct executor *executor = task->executor;
    return task_await_errand(
        task, fetch_start(executor->blobs, network_resolver(executor->network), json_string_value(url)),
        on_fetched);
}

bool content_is_given(const json_t *object, enum content_form form)
{
    return json_member(object, members[form].text) || json_member(object, members[form].base64) ||
           json_member(object, members[form].blob) ||
           (members[form].url && json_member(object, members[form].url));
}

bool content_grow(struct task *task, struct content *content, struct slice bytes)
{
    if (!content->is_file && content->decoded.size + bytes.size <= MAX_GROWN_IN_MEMORY_BYTES) {
        buffer_append(&content->decoded, bytes.data, bytes.size);
        alloc_require(!content->decoded.failed);
        content->bytes = buffer_slice(&content->decoded);
        content->size = (int64_t)content->bytes.size;
        return true;
    }
    AUTO_BUFFER struct buffer earlier = buffer_take(&content->decoded);
    struct spool *spool = content->is_file ? content->spool : content_new_spool(task);
    bool has_grown =
        content_append(task, spool, buffer_slice(&earlier)) && content_append(task, spool, bytes);
    take_file(content, blob_file_of_spool(spool));
    return has_grown;
}

void content_send(const struct content *content, struct sandbox *sandbox, struct file_request request,
                  file_answered_fn *answered, void *context)
{
    const struct input_file file = {content->fd, (uint64_t)content->size};
    request.input = content->is_file ? (struct slice){0} : content->bytes;
    request.input_file = content->is_file ? &file : NULL;
    request.moved_bytes = content->size;
    sandbox_file_request(sandbox, &request, answered, context);
}

enum step_result step_load_input(struct task *task)
{
    const struct job *job = &task->job;
    task->streams_input = job_field(job, "stdin_process") != NULL;
    if (!content_is_given(job->document, CONTENT_OF_STDIN))
        return STEP_DONE;
    task->input = NEW(struct content);
    return content_load(task, job->document, CONTENT_OF_STDIN, "", task->input, task_resume);
}

int64_t content_max_blob_bytes(const struct task *task)
{
    const struct blobs *blobs = task->executor->blobs;
    return blobs_has_store(blobs) ? blobs->max_blob_bytes : 0;
}

struct spool *content_new_spool(const struct task *task)
{
    return spool_new(&task->executor->blobs->spool_room);
}

bool content_append(struct task *task, struct spool *spool, struct slice bytes)
{
    struct error error;
    return spool_append(spool, bytes, &error) == 0 || blobs_explain(&error, &task->result.problem);
}

static void store_spool(struct errand *errand)
{
    struct carriage *carriage = (struct carriage *)errand;
    struct error error;
    if (vault_put(&carriage->vault, spool_payload(carriage->file.spool), &(struct hashed){0},
                  &carriage->digest, &error) < 0)
        blobs_explain(&error, &errand->problem);
    blob_file_close(&carriage->file); /* freeing a large file takes a while too */
}

static void on_stored(void *context)
{
    struct task *task = context;
    AUTO_FREE struct content_wait *wait = TAKE_PTR(task->content_wait);
    CLEANUP(errand_destroy_at) struct errand *errand = task_end_errand(task, NULL);
    char name[BLOB_NAME_SIZE];
    if (errand)
        blob_name_format(&((struct carriage *)errand)->digest, name);
    wait->stored(task, errand ? name : NULL);
}

enum step_result content_store(struct task *task, struct spool *spool, content_stored_fn *stored)
{
    static const struct errand_kind kind = {sizeof(struct carriage), store_spool, NULL, release_carriage};
    struct carriage *carriage = carriage_new(task, &kind);
    carriage->file = blob_file_of_spool(spool);
    task->content_wait = NEW(struct content_wait);
    task->content_wait->stored = stored;
    errand_run(&carriage->errand);
    return task_await_errand(task, &carriage->errand, on_stored);
}
