/* blob.put and blob.get. */
#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "worker/ops/steps/background.h"
#include "worker/ops/steps/file_work.h"
#include "worker/services/blobs/upload.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    MIN_RECHECK_MS = 20,
    MAX_RECHECK_MS = 500,
    REPEAT_WAIT_MS = 3000,         /* for the chunks of a new upload that has an old one's name and end */
    MAX_UPLOADS_WITHOUT_SLOT = 32, /* each holds a record in memory */
    PAGE_FRAME_BYTES = 128,        /* of blob.get's data, beside the content */
};

struct put {
    struct background_op background_op;
    struct tenant_blobs tenant_blobs;
    struct buffer bytes;
    struct upload_chunk chunk;
    bool is_last;
    struct upload_end end;
};

/* A last chunk's wait for the others. */
struct patience {
    struct blobs *blobs;
    bool gave_up_slot;
    size_t chunk_count;
    double progress_at_ms;
};

struct get {
    struct background_op background_op;
    struct tenant_blobs tenant_blobs;
    struct sha256_hex digest;
    struct range range;
    struct buffer bytes;
    int64_t size;
};

static void store_chunk(struct background_op *background_op)
{
    struct put *put = (struct put *)background_op;
    const struct upload_chunk *chunk = &put->chunk;
    struct error error;
    int status;
    if (!put->is_last)
        status = upload_add(&put->tenant_blobs, chunk, &error);
    else if (chunk->offset > 0)
        status = upload_finish(&put->tenant_blobs, chunk, &put->end, &error);
    else
        status = tenant_blobs_put(&put->tenant_blobs, payload_of_bytes(chunk->bytes), &chunk->expected,
                                  &put->end.digest, &error);
    if (status < 0)
        blobs_explain(&error, &background_op->problem);
}

static void release_put(struct background_op *background_op)
{
    buffer_release(&((struct put *)background_op)->bytes);
}

static void release_patience(void *state)
{
    struct patience *patience = state;
    patience->blobs->uploads_without_slot -= patience->gave_up_slot;
}

static struct patience *patience_of(struct task *task)
{
    static const struct part_kind kind = {sizeof(struct patience), release_patience};
    return parts_get(&task->parts, &kind);
}

/* Returns how long no chunk has come. They may be queued behind this task, so it lets go of its slot. */
static int64_t wait_for_chunks(struct task *task, size_t chunk_count)
{
    struct blobs *blobs = task->executor->services.blobs;
    struct patience *patience = patience_of(task);
    if (!patience->blobs)
        *patience = (struct patience){.blobs = blobs, .progress_at_ms = clock_monotonic_ms()};
    if (TAKE_AND_LEAVE(patience->chunk_count, chunk_count) != chunk_count)
        patience->progress_at_ms = clock_monotonic_ms();
    if (!patience->gave_up_slot && blobs->uploads_without_slot < MAX_UPLOADS_WITHOUT_SLOT) {
        patience->gave_up_slot = true;
        blobs->uploads_without_slot++;
        task_give_up_slot(task);
    }
    return (int64_t)(clock_monotonic_ms() - patience->progress_at_ms);
}

/* False if the step is to be tried again. */
static bool answer_put(struct task *task, const struct put *put)
{
    const struct upload_end *end = &put->end;
    if (end->state != UPLOAD_WHOLE) {
        int64_t waited_ms = wait_for_chunks(task, end->chunk_count);
        int64_t most_ms = task->executor->settings->upload_wait_ms;
        if (waited_ms < (end->state == UPLOAD_SEEMS_REPEATED ? MIN(most_ms, REPEAT_WAIT_MS) : most_ms)) {
            task_retry_after(task, MIN(MIN_RECHECK_MS + waited_ms / 2, MAX_RECHECK_MS));
            return false;
        }
    }
    char name[BLOB_NAME_SIZE];
    blob_name_format(&end->digest, name);
    if (end->state == UPLOAD_INCOMPLETE) {
        problem_set(&task->result.problem, PROBLEM_NOT_FOUND, "upload",
                    "upload: the chunk at offset %" PRId64
                    " has not arrived; send it, and then the last again",
                    end->missing_offset);
        problem_add_detail(&task->result.problem, "missing_offset", json_integer(end->missing_offset));
    } else {
        json_int_t size = put->chunk.offset + (json_int_t)put->bytes.size;
        task->result.data = json_pack("{ss* sI}", "blob", put->is_last ? name : NULL, "size", size);
    }
    return true;
}

static void on_put(void *context)
{
    struct task *task = context;
    CLEANUP(background_op_destroy_at)
    struct background_op *background_op = task_end_background_op(task, NULL);
    if (!background_op || answer_put(task, (struct put *)background_op))
        task_resume(task);
}

/* A local worker's jobs are never repeated, and its sources are not unique. */
static struct sha256_hex record_of(const struct source *source)
{
    if (!source->topic[0])
        return (struct sha256_hex){0};
    AUTO_FREE char *text = alloc_printf("%s %" PRId32 " %" PRId64 " %" PRId64, source->topic,
                                        source->partition, source->offset, source->timestamp);
    return sha256_hex_of(slice_of(text));
}

static enum step_result step_put(struct task *task)
{
    static const struct background_op_kind kind = {sizeof(struct put), store_chunk, NULL, release_put};
    if (!task_has_store(task, NULL))
        return STEP_DONE;
    const struct job *job = &task->job;
    struct put *put = background_op_new(&task->executor->services.blobs->background_ops, &kind);
    put->tenant_blobs = task_tenant_blobs(task, &put->background_op);
    alloc_require(base64_decode(&put->bytes, json_slice(job_field(job, "content_base64"))));
    struct slice upload = json_slice(job_field(job, "upload"));
    put->is_last = !upload.data || json_is_true(job_field(job, "last"));
    put->chunk = (struct upload_chunk){
        .upload = sha256_hex_of(upload),
        .offset = json_int64(job_field(job, "offset"), 0),
        .bytes = buffer_slice(&put->bytes),
        .expected = sha256_hex_parse(json_slice(job_field(job, "sha256"))),
        .record = record_of(&job->source),
    };
    background_op_run(&put->background_op);
    return task_await_background_op(task, &put->background_op, on_put);
}

static void read_page(struct background_op *background_op)
{
    struct get *get = (struct get *)background_op;
    struct error error;
    get->size = tenant_blobs_read(&get->tenant_blobs, &get->digest, get->range, &get->bytes, &error);
    if (get->size < 0)
        blobs_explain(&error, &background_op->problem);
}

static void release_get(struct background_op *background_op)
{
    buffer_release(&((struct get *)background_op)->bytes);
}

static void on_page_read(void *context)
{
    struct task *task = context;
    CLEANUP(background_op_destroy_at)
    struct background_op *background_op = task_end_background_op(task, "blob");
    const struct get *get = (struct get *)background_op;
    if (get)
        task->result.data = json_pack("{so sI sb}", "content_base64", json_base64(buffer_slice(&get->bytes)),
                                      "size", (json_int_t)get->size, "eof",
                                      (int64_t)get->bytes.size >= get->size - get->range.offset);
    task_resume(task);
}

static int64_t page_bytes(const struct task *task)
{
    return MAX(((int64_t)file_data_room(task) - PAGE_FRAME_BYTES) / 4 * 3, 1);
}

static enum step_result step_get(struct task *task)
{
    static const struct background_op_kind kind = {sizeof(struct get), read_page, NULL, release_get};
    if (!task_has_store(task, NULL))
        return STEP_DONE;
    const struct job *job = &task->job;
    struct get *get = background_op_new(&task->executor->services.blobs->background_ops, &kind);
    get->tenant_blobs = task_tenant_blobs(task, &get->background_op);
    get->digest = blob_name_digest(json_slice(job_field(job, "blob")));
    get->range = (struct range){json_int64(job_field(job, "offset"), 0),
                                MIN(json_int64(job_field(job, "length"), WHOLE), page_bytes(task))};
    background_op_run(&get->background_op);
    return task_await_background_op(task, &get->background_op, on_page_read);
}

step_fn *const blob_put_handler[] = {step_put, NULL};
step_fn *const blob_get_handler[] = {step_get, NULL};
