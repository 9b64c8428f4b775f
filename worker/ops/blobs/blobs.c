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
    REPEAT_WAIT_MS = 3000, /* for the chunks of a new upload with the name and last chunk of an old one */
    MAX_UPLOADS_WITHOUT_SLOT = 32, /* each holds a record in memory */
    PAGE_FRAME_BYTES = 128,        /* of blob.get's data, beside the content */
};

struct blob_put {
    struct blob_op base;
    struct buffer bytes;
    struct upload_chunk chunk;
    bool is_last;
    struct upload_end end;
};

/* A part of the task: how long an upload's last chunk has waited for the others. */
struct chunk_wait {
    struct blobs *blobs;
    bool gave_up_slot;
    size_t chunk_count;
    double progress_at_ms;
};

struct blob_get {
    struct blob_op base;
    struct sha256_hex digest;
    struct byte_range range;
    struct buffer bytes;
    int64_t size;
};

static void store_chunk(struct background_op *op)
{
    struct blob_put *put = (struct blob_put *)op;
    const struct upload_chunk *chunk = &put->chunk;
    struct error error;
    int status;
    if (!put->is_last)
        status = upload_add(&put->base.blobs, chunk, &error);
    else if (chunk->offset > 0)
        status = upload_finish(&put->base.blobs, chunk, &put->end, &error);
    else
        status = tenant_blobs_put(&put->base.blobs, content_of_bytes(chunk->bytes), &chunk->expected,
                                  &put->end.digest, &error);
    if (status < 0)
        blobs_explain(&error, &op->problem);
}

static void release_put(struct background_op *op)
{
    buffer_release(&((struct blob_put *)op)->bytes);
}

static void release_wait(void *state)
{
    struct chunk_wait *wait = state;
    wait->blobs->uploads_without_slot -= wait->gave_up_slot;
}

DEFINE_TASK_PART(chunk_wait_of, struct chunk_wait, release_wait)

/* Returns how long no chunk has come. The chunks may be queued behind this task, so it frees its slot. */
static int64_t wait_for_chunks(struct task *task, size_t chunk_count)
{
    struct blobs *blobs = task->executor->services.blobs;
    struct chunk_wait *wait = chunk_wait_of(task);
    if (!wait->blobs)
        *wait = (struct chunk_wait){.blobs = blobs, .progress_at_ms = clock_monotonic_ms()};
    if (TAKE_AND_LEAVE(wait->chunk_count, chunk_count) != chunk_count)
        wait->progress_at_ms = clock_monotonic_ms();
    if (!wait->gave_up_slot && blobs->uploads_without_slot < MAX_UPLOADS_WITHOUT_SLOT) {
        wait->gave_up_slot = true;
        blobs->uploads_without_slot++;
        task_give_up_slot(task);
    }
    return (int64_t)(clock_monotonic_ms() - wait->progress_at_ms);
}

/* False if the step is to be tried again. */
static bool answer_put(struct task *task, const struct blob_put *put)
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
        task_fail(task, PROBLEM_NOT_FOUND, "upload",
                  "upload: the chunk at offset %" PRId64 " has not arrived; send it, and then the last again",
                  end->missing_offset);
        task_add_detail(task, "missing_offset", json_integer(end->missing_offset));
    } else {
        json_int_t size = put->chunk.offset + (json_int_t)put->bytes.size;
        task->result.data = json_pack("{ss* sI}", "blob", put->is_last ? name : NULL, "size", size);
    }
    return true;
}

static void on_put(struct task *task, struct background_op *op)
{
    if (!op || answer_put(task, (struct blob_put *)op))
        task_resume(task);
}

/* Identifies the job's record. A local worker has none: it repeats no job, and its sources are not unique. */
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
    static const struct background_op_kind kind = {sizeof(struct blob_put), store_chunk, NULL, release_put};
    const struct job *job = &task->job;
    struct blob_put *put = task_new_blob_op(task, &kind, NULL);
    if (!put)
        return STEP_DONE;
    alloc_require(base64_decode(&put->bytes, job_slice(job, "content_base64")));
    struct slice upload = job_slice(job, "upload");
    put->is_last = !upload.data || job_is_true(job, "last");
    put->chunk = (struct upload_chunk){
        .upload = sha256_hex_of(upload),
        .offset = job_int64(job, "offset", 0),
        .bytes = buffer_slice(&put->bytes),
        .expected = sha256_hex_parse(job_slice(job, "sha256")),
        .record = record_of(&job->source),
    };
    return task_run_blob_op(task, &put->base, NULL, on_put);
}

static void read_page(struct background_op *op)
{
    struct blob_get *get = (struct blob_get *)op;
    struct error error;
    get->size = tenant_blobs_read(&get->base.blobs, &get->digest, get->range, &get->bytes, &error);
    if (get->size < 0)
        blobs_explain(&error, &op->problem);
}

static void release_get(struct background_op *op)
{
    buffer_release(&((struct blob_get *)op)->bytes);
}

static void on_page_read(struct task *task, struct background_op *op)
{
    const struct blob_get *get = (struct blob_get *)op;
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
    static const struct background_op_kind kind = {sizeof(struct blob_get), read_page, NULL, release_get};
    const struct job *job = &task->job;
    struct blob_get *get = task_new_blob_op(task, &kind, NULL);
    if (!get)
        return STEP_DONE;
    get->digest = blob_name_digest(job_slice(job, "blob"));
    get->range = (struct byte_range){job_int64(job, "offset", 0),
                                     MIN(job_int64(job, "length", WHOLE), page_bytes(task))};
    return task_run_blob_op(task, &get->base, "blob", on_page_read);
}

step_fn *const blob_put_handler[] = {step_put, NULL};
step_fn *const blob_get_handler[] = {step_get, NULL};
