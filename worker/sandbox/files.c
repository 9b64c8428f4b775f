/* sandbox_write_file(), sandbox_reset_folder() and sandbox_collect(). */
#include "worker/sandbox/request.h"

#include "common/base/alloc.h"
#include "worker/sandbox/collection.h"
#include "worker/sandbox/folder.h"

enum {
    WRITE_TIMEOUT_MS = 60000,
};

struct write {
    struct request request;
    sandbox_done_fn *done;
};

struct collect {
    struct request request;
    sandbox_collected_fn *collected;
    struct collection *collection;
};

static struct task_start file_task(enum task_kind kind, int64_t timeout_ms)
{
    return (struct task_start){
        .kind = kind,
        .timeout_ms = timeout_ms,
        .cpu_ms = CHANNEL_NO_VALUE,
        .memory_bytes = CHANNEL_NO_VALUE,
        .output_bytes = CHANNEL_NO_VALUE,
    };
}

/* 0 if the operation did all of its work. */
static int errno_of(const struct task_end *end)
{
    switch (end->verdict) {
    case VERDICT_EXITED:
        return end->signal ? EIO : end->exit_code;
    case VERDICT_TIMEOUT:
        return ETIMEDOUT;
    case VERDICT_MEMORY:
        return ENOMEM;
    default:
        return end->error_number ? end->error_number : ECANCELED;
    }
}

static bool receive_written(struct request *request, const struct frame *frame)
{
    struct task_end end;
    if (!request_read_end(frame, &end))
        return false;
    int number = errno_of(&end);
    struct error failure;
    error_set(&failure, number, "%s", strerror(number));

    request_end(request);
    ((struct write *)request)->done(request->context, number ? &failure : NULL);
    request_free(request);
    return true;
}

static const struct request_kind write_kind = {.receive = receive_written};

void sandbox_write_file(struct sandbox *sandbox, const char *path, mode_t mode, struct slice content,
                        sandbox_done_fn *done, void *context)
{
    struct write *write = NEW(struct write);
    *write = (struct write){{.kind = &write_kind, .context = context}, done};

    char octal[16];
    snprintf(octal, sizeof octal, "%o", mode);
    const struct task_spec task = {
        .start = file_task(TASK_WRITE_FILE, WRITE_TIMEOUT_MS),
        .arguments = (const char *const[]){path, octal, NULL},
        .input = content,
    };
    request_begin_task(sandbox, &write->request, &task);
}

void sandbox_reset_folder(struct sandbox *sandbox, const char *path, sandbox_done_fn *done, void *context)
{
    struct write *write = NEW(struct write);
    *write = (struct write){{.kind = &write_kind, .context = context}, done};
    const struct task_spec task = {
        .start = file_task(TASK_RESET_FOLDER, WRITE_TIMEOUT_MS),
        .arguments = (const char *const[]){path, NULL},
    };
    request_begin_task(sandbox, &write->request, &task);
}

static bool receive_collected(struct request *request, const struct frame *frame)
{
    struct collect *collect = (struct collect *)request;
    bool overflowed = collection_overflowed(collect->collection);
    if (frame->type == FRAME_STDOUT) {
        if (!collection_feed(collect->collection, frame->payload))
            return false;
        if (!overflowed && collection_overflowed(collect->collection))
            request_send(request, FRAME_KILL, NULL, 0);
        return true;
    }

    struct task_end end;
    if (!request_read_end(frame, &end))
        return false;
    size_t count;
    const struct collected_file *files = collection_finish(collect->collection, &count);
    request_end(request);
    collect->collected(request->context, files, count, overflowed || errno_of(&end) != 0);
    request_free(request);
    return true;
}

static void release_collect(struct request *request)
{
    collection_destroy(((struct collect *)request)->collection);
}

static const struct request_kind collect_kind = {.receive = receive_collected, .release = release_collect};

void sandbox_collect(struct sandbox *sandbox, const struct collect_spec *spec,
                     sandbox_collected_fn *collected, void *context)
{
    struct collect *collect = NEW(struct collect);
    *collect = (struct collect){{.kind = &collect_kind, .context = context}, collected, collection_new(spec)};

    /* A task has at least one argument, and the empty glob matches nothing. */
    static const char *const nothing[] = {"", NULL};
    const struct task_spec task = {
        .start = file_task(TASK_COLLECT, spec->timeout_ms),
        .arguments = spec->globs[0] ? spec->globs : nothing,
    };
    request_begin_task(sandbox, &collect->request, &task);
}
