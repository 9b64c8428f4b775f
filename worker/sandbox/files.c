/* sandbox_write_file(), sandbox_reset_folder() and sandbox_collect(). */
#include "common/alloc/alloc.h"
#include "worker/sandbox/collection.h"
#include "worker/sandbox/file_request.h"
#include "worker/sandbox/request.h"

struct change {
    sandbox_done_fn *done;
    void *context;
};

struct collect {
    struct request request;
    sandbox_collected_fn *collected;
    struct collection *collection;
};

static void on_changed(void *context, const struct file_answer *answer)
{
    const struct change *change = context;
    struct error failure;
    error_set(&failure, answer->number, "%s", strerror(answer->number));
    change->done(change->context, answer->number ? &failure : NULL);
}

static void make_change(struct sandbox *sandbox, const char *const *arguments, struct slice input,
                        sandbox_done_fn *done, void *context)
{
    struct change *change = NEW(struct change);
    *change = (struct change){done, context};
    const struct file_request request = {
        .arguments = arguments,
        .must_finish = true,
        .input = input,
        .max_answer = sizeof(struct file_facts),
        .release = free,
    };
    sandbox_file_request(sandbox, &request, on_changed, change);
}

void sandbox_write_file(struct sandbox *sandbox, const char *path, mode_t mode, struct slice content,
                        sandbox_done_fn *done, void *context)
{
    make_change(sandbox,
                FILE_ARGUMENTS(FILE_REPLACE, path, FILE_NUMBER(mode), FILE_NUMBER((int64_t)content.size)),
                content, done, context);
}

void sandbox_reset_folder(struct sandbox *sandbox, const char *path, sandbox_done_fn *done, void *context)
{
    make_change(sandbox, FILE_ARGUMENTS(FILE_RESET, path), (struct slice){0}, done, context);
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

    struct subprocess_end end;
    if (!request_read_end(frame, &end))
        return false;
    size_t count;
    const struct collected_file *files = collection_finish(collect->collection, &count);
    request_end(request);
    collect->collected(request->context, files, count, overflowed || file_subprocess_errno(&end) != 0);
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

    /* A subprocess has at least one argument, and the empty glob matches nothing. */
    static const char *const nothing[] = {"", NULL};
    const struct subprocess_spec subprocess = {
        .start = file_subprocess_start(SUBPROCESS_COLLECT, spec->timeout_ms),
        .arguments = spec->globs[0] ? spec->globs : nothing,
    };
    request_begin_subprocess(sandbox, &collect->request, &subprocess);
}
