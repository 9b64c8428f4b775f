/*
 * sandbox_set_limits(), and sandbox_await(), which is a change of nothing.
 *
 * Less memory than background processes hold would have them killed, so that is refused before anything
 * changes. The agent resizes the disk first, since that is what refuses to shrink below its use. Then the
 * runtime changes the rest, and if it cannot, the disk is put back.
 */
#include "worker/sandbox/request.h"

#include "common/alloc/alloc.h"
#include "worker/runtime/driver/kernel_limits.h"

enum resize_step {
    RESIZE_WAITING,
    RESIZE_TRYING_MEMORY,
    RESIZE_DISK,
    RESIZE_CONTAINER,
    RESIZE_DISK_BACK,
};

struct resize_request {
    struct sandbox_request request;
    sandbox_done_fn *done;
    enum resize_step step;
    struct limits wanted;
    struct error failure;
};

static bool changes(const struct resize_request *resize, enum limit limit)
{
    return resize->wanted.of[limit] != resize->request.sandbox->limits.of[limit];
}

static void finish(struct resize_request *resize, const struct error *failure)
{
    if (!failure)
        resize->request.sandbox->limits = resize->wanted;
    request_end(&resize->request);
    resize->done(resize->request.context, failure);
    request_free(&resize->request);
}

static void ask_for_disk(struct resize_request *resize, enum resize_step step, const struct limits *limits)
{
    const struct disk_size size = kernel_limit_disk(limits);
    resize->step = step;
    request_send(&resize->request, FRAME_RESIZE_DISK, &size, sizeof size);
}

static void on_container_updated(void *context, const struct error *failure)
{
    struct resize_request *resize = context;
    if (resize->request.sandbox->lost)
        return;
    if (failure && changes(resize, LIMIT_DISK_MIB)) {
        resize->failure = *failure;
        ask_for_disk(resize, RESIZE_DISK_BACK, &resize->request.sandbox->limits);
    } else {
        finish(resize, failure);
    }
}

static void update_container(struct resize_request *resize)
{
    struct container *container = resize->request.sandbox->container;
    resize->step = RESIZE_CONTAINER;
    container->runtime->driver->update(container, &resize->wanted, on_container_updated, resize);
}

static void change(struct resize_request *resize)
{
    if (changes(resize, LIMIT_DISK_MIB))
        ask_for_disk(resize, RESIZE_DISK, &resize->wanted);
    else if (changes(resize, LIMIT_MEMORY_MIB) || changes(resize, LIMIT_CPUS) || changes(resize, LIMIT_PIDS))
        update_container(resize);
    else
        finish(resize, NULL);
}

static void proceed(struct sandbox_request *request)
{
    struct resize_request *resize = (struct resize_request *)request;
    if (resize->step != RESIZE_WAITING)
        return;
    int64_t memory_mib = resize->wanted.of[LIMIT_MEMORY_MIB];
    if (LIST_EMPTY(&request->sandbox->processes) ||
        memory_mib >= request->sandbox->limits.of[LIMIT_MEMORY_MIB]) {
        change(resize);
        return;
    }
    resize->step = RESIZE_TRYING_MEMORY;
    request_send(request, FRAME_TRY_MEMORY, &(int64_t){memory_mib << 20}, sizeof(int64_t));
}

static bool receive(struct sandbox_request *request, const struct frame *frame)
{
    struct resize_request *resize = (struct resize_request *)request;
    int32_t number;
    if (frame->type != FRAME_RESIZED || !frame_unpack(frame, &number, sizeof number) ||
        resize->step == RESIZE_WAITING || resize->step == RESIZE_CONTAINER)
        return false;

    if (resize->step == RESIZE_TRYING_MEMORY && number) {
        error_set(&resize->failure, EBUSY, "its processes and contexts hold more memory than that");
        finish(resize, &resize->failure);
    } else if (resize->step == RESIZE_TRYING_MEMORY) {
        change(resize);
    } else if (resize->step == RESIZE_DISK_BACK) {
        if (number)
            sandbox_lose(request->sandbox, SANDBOX_DIED, "cannot give the disk its old size back");
        else
            finish(resize, &resize->failure);
    } else if (number) {
        error_set(&resize->failure, number, "cannot resize the disk: %s",
                  number == EINVAL ? "it holds more than that" : strerror(number));
        finish(resize, &resize->failure);
    } else {
        update_container(resize);
    }
    return true;
}

static const struct request_kind resize_kind = {.receive = receive, .proceed = proceed};

void sandbox_set_limits(struct sandbox *sandbox, const struct limits *limits, sandbox_done_fn *done,
                        void *context)
{
    struct resize_request *resize = NEW(struct resize_request);
    resize->request =
        (struct sandbox_request){.kind = &resize_kind, .stream = STREAM_SANDBOX, .context = context};
    resize->done = done;
    resize->wanted = *limits;
    request_begin(sandbox, &resize->request, 0);
}

void sandbox_await(struct sandbox *sandbox, sandbox_done_fn *done, void *context)
{
    sandbox_set_limits(sandbox, &sandbox->limits, done, context);
}
