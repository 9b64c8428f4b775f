#include "worker/ops/steps/content.h"

#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/json/text.h"
#include "worker/ops/steps/background.h"
#include "worker/services/blobs/fetch.h"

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

/* A part of the task: what to do when its background operation ends. */
struct content_wait {
    char field[64];
    struct content *content;
    task_fn *loaded;
    content_stored_fn *stored;
};

/* A blob on its way out of the store, or into it. */
struct blob_transfer {
    struct blob_op base;
    struct sha256_hex digest;
    struct blob_file file;
};

void content_release(struct content *content)
{
    if (content->is_file)
        blob_file_close(&(struct blob_file){content->fd, content->size, content->spool});
    buffer_release(&content->decoded);
    *content = (struct content){0};
}

static void release_input(void *part)
{
    content_release(&((struct job_input *)part)->content);
}

struct job_input *job_input_of(struct task *task)
{
    static const struct part_kind kind = {sizeof(struct job_input), release_input};
    return parts_get(&task->parts, &kind);
}

DEFINE_TASK_PART(wait_of, struct content_wait, NULL)

static void release_transfer(struct background_op *op)
{
    blob_file_close(&((struct blob_transfer *)op)->file);
}

static void take_file(struct content *content, struct blob_file file)
{
    *content = (struct content){.is_file = true, .fd = file.fd, .size = file.size, .spool = file.spool};
}

static void open_blob(struct background_op *op)
{
    struct blob_transfer *transfer = (struct blob_transfer *)op;
    struct error error;
    if (tenant_blobs_open(&transfer->base.blobs, &transfer->digest, &transfer->file, &error) < 0)
        blobs_explain(&error, &op->problem);
}

static void on_blob_open(struct task *task, struct background_op *op)
{
    if (op)
        take_file(wait_of(task)->content,
                  TAKE_AND_LEAVE(((struct blob_transfer *)op)->file, (struct blob_file){.fd = -1}));
    wait_of(task)->loaded(task);
}

static enum step_result load_blob(struct task *task, struct slice name)
{
    static const struct background_op_kind kind = {sizeof(struct blob_transfer), open_blob, NULL,
                                                   release_transfer};
    struct blob_transfer *transfer = task_new_blob_op(task, &kind, wait_of(task)->field);
    if (!transfer)
        return STEP_DONE;
    transfer->file.fd = -1;
    transfer->digest = blob_name_digest(name);
    return task_run_blob_op(task, &transfer->base, wait_of(task)->field, on_blob_open);
}

static void on_fetched(struct task *task, struct background_op *op)
{
    const struct content_wait *wait = wait_of(task);
    if (op)
        take_file(wait->content, blob_file_of_spool(fetch_take_spool(op)));
    wait->loaded(task);
}

static void load_inline(const json_t *object, enum content_form form, struct content *content)
{
    struct slice encoded = json_slice(json_member(object, members[form].base64));
    /* The job was validated, so decoding can fail only for lack of memory. */
    if (encoded.data)
        alloc_require(base64_decode(&content->decoded, encoded));
    content->bytes =
        encoded.data ? buffer_slice(&content->decoded) : json_slice(json_member(object, members[form].text));
    content->size = (int64_t)content->bytes.size;
}

enum step_result content_load(struct task *task, const json_t *object, enum content_form form,
                              const char *path, struct content *content, task_fn *done)
{
    content_release(content);
    const json_t *blob = json_member(object, members[form].blob);
    const json_t *url = members[form].url ? json_member(object, members[form].url) : NULL;
    if (!blob && !url) {
        load_inline(object, form, content);
        return STEP_DONE;
    }

    struct content_wait *wait = wait_of(task);
    *wait = (struct content_wait){.content = content, .loaded = done};
    snprintf(wait->field, sizeof wait->field, "%s%s%s", path, *path ? "." : "",
             blob ? members[form].blob : members[form].url);
    if (blob)
        return load_blob(task, json_slice(blob));
    const struct services *services = &task->executor->services;
    struct background_op *op =
        fetch_start(services->blobs, network_resolver(services->network), json_string_value(url));
    return task_await_background_op(task, op, wait->field, on_fetched);
}

bool content_is_given(const json_t *object, enum content_form form)
{
    return json_member(object, members[form].text) || json_member(object, members[form].base64) ||
           json_member(object, members[form].blob);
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
    struct spool *spool = content->spool;
    bool has_grown =
        content_spool(task, &spool, buffer_slice(&earlier)) && content_spool(task, &spool, bytes);
    take_file(content, blob_file_of_spool(spool));
    return has_grown;
}

enum step_result content_send(const struct content *content, struct task *task, struct file_request request,
                              file_answered_fn *answered)
{
    const struct input_file file = {content->fd, (uint64_t)content->size};
    request.input = content->bytes;
    request.input_file = content->is_file ? &file : NULL;
    request.moved_bytes = content->size;
    return task_request_file(task, &request, answered);
}

enum step_result step_load_input(struct task *task)
{
    struct job_input *input = job_input_of(task);
    input->is_streamed = job_field(&task->job, "stdin_process") != NULL;
    return content_load(task, task->job.document, CONTENT_OF_STDIN, "", &input->content, task_resume);
}

int64_t content_max_blob_bytes(const struct task *task)
{
    const struct blobs *blobs = task->executor->services.blobs;
    return blobs_has_store(blobs) ? blobs->max_blob_bytes : 0;
}

bool content_spool(struct task *task, struct spool **spool, struct slice bytes)
{
    if (!*spool)
        *spool = spool_new(&task->executor->services.blobs->spool_budget);
    struct error error;
    return spool_append(*spool, bytes, &error) == 0 || blobs_explain(&error, &task->result.problem);
}

static void store_spool(struct background_op *op)
{
    struct blob_transfer *transfer = (struct blob_transfer *)op;
    struct error error;
    if (tenant_blobs_put(&transfer->base.blobs, spool_content(transfer->file.spool), &(struct sha256_hex){0},
                         &transfer->digest, &error) < 0)
        blobs_explain(&error, &op->problem);
    blob_file_close(&transfer->file); /* this is done on the thread, since freeing a large file is slow */
}

static void on_stored(struct task *task, struct background_op *op)
{
    char name[BLOB_NAME_SIZE];
    if (op)
        blob_name_format(&((struct blob_transfer *)op)->digest, name);
    wait_of(task)->stored(task, op ? name : NULL);
}

void content_store(struct task *task, struct spool *spool, content_stored_fn *stored)
{
    static const struct background_op_kind kind = {sizeof(struct blob_transfer), store_spool, NULL,
                                                   release_transfer};
    struct blob_transfer *transfer = task_new_blob_op(task, &kind, NULL);
    transfer->file = blob_file_of_spool(spool);
    wait_of(task)->stored = stored;
    task_run_blob_op(task, &transfer->base, NULL, on_stored);
}
