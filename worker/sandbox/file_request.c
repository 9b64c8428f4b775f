#include "worker/sandbox/file_request.h"

#include "common/alloc/alloc.h"
#include "worker/sandbox/request.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    TIMEOUT_MS = 60000,
    SLOWEST_BYTES_PER_MS = 4096,
};

struct file_operation {
    struct sandbox_request request;
    file_answered_fn *answered;
    bool (*overflow)(void *context, struct slice bytes);
    void (*release)(void *context);
    struct buffer answer;
    size_t max_answer;
    bool is_cut;
};

struct subprocess_start file_subprocess_start(enum subprocess_kind kind, int64_t timeout_ms)
{
    return (struct subprocess_start){
        .kind = kind,
        .timeout_ms = timeout_ms,
        .cpu_ms = CHANNEL_NO_VALUE,
        .memory_bytes = CHANNEL_NO_VALUE,
        .output_bytes = CHANNEL_NO_VALUE,
    };
}

int file_subprocess_errno(const struct subprocess_end *end)
{
    switch (end->end_reason) {
    case END_EXITED:
        return end->signal ? EINTR : end->exit_code;
    case END_TIMEOUT:
        return ETIMEDOUT;
    case END_MEMORY:
        return ENOMEM;
    default:
        return end->error_number ? end->error_number : ECANCELED;
    }
}

static void take_output(struct file_operation *operation, struct slice bytes)
{
    size_t kept = MIN(bytes.size, operation->max_answer - operation->answer.size);
    buffer_append(&operation->answer, bytes.data, kept);
    alloc_require(!operation->answer.failed);
    struct slice rest = {bytes.data + kept, bytes.size - kept};
    if (rest.size == 0 || operation->is_cut)
        return;
    operation->is_cut = !operation->overflow || !operation->overflow(operation->request.context, rest);
    if (operation->is_cut)
        request_send(&operation->request, FRAME_KILL, NULL, 0);
}

static bool receive(struct sandbox_request *request, const struct frame *frame)
{
    struct file_operation *operation = (struct file_operation *)request;
    if (frame->type == FRAME_STDOUT) {
        take_output(operation, frame->payload);
        return true;
    }
    struct subprocess_end end;
    if (!request_read_end(frame, &end))
        return false;
    const struct file_answer answer = {operation->is_cut ? ECANCELED : file_subprocess_errno(&end),
                                       operation->is_cut, buffer_slice(&operation->answer)};
    request_end(request);
    operation->answered(request->context, &answer);
    request_free(request);
    return true;
}

static void release(struct sandbox_request *request)
{
    struct file_operation *operation = (struct file_operation *)request;
    buffer_release(&operation->answer);
    if (operation->release)
        operation->release(request->context);
}

void sandbox_file_request(struct sandbox *sandbox, const struct file_request *request,
                          file_answered_fn *answered, void *context)
{
    static const struct request_kind kind = {.receive = receive, .release = release};
    struct file_operation *operation = NEW(struct file_operation);
    *operation = (struct file_operation){
        .request = {.kind = &kind, .context = context, .is_cancellable = !request->must_finish},
        .answered = answered,
        .overflow = request->overflow,
        .release = request->release,
        .max_answer = request->max_answer,
    };
    const struct subprocess_spec subprocess = {
        .start = file_subprocess_start(request->is_for_bundle ? SUBPROCESS_BUNDLE : SUBPROCESS_FILE_OP,
                                       TIMEOUT_MS + request->moved_bytes / SLOWEST_BYTES_PER_MS),
        .arguments = request->arguments,
        .input = request->input,
        .input_file = request->input_file,
    };
    request_begin_subprocess(sandbox, &operation->request, &subprocess);
}

static void skip(struct slice *answer, size_t size)
{
    *answer = slice_skip(*answer, size);
}

bool file_take_metadata(struct slice *answer, struct file_metadata *metadata)
{
    if (answer->size < sizeof *metadata)
        return false;
    memcpy(metadata, answer->data, sizeof *metadata);
    skip(answer, sizeof *metadata);
    return metadata->size >= 0 && metadata->modified_ms >= 0 && metadata->modified_ms <= FILE_LAST_MS;
}

static bool take_string(struct slice *answer, const char **text)
{
    if (!slice_has_nul(*answer))
        return false;
    *text = answer->data;
    skip(answer, strlen(*text) + 1);
    return true;
}

bool file_take_entry(struct slice *answer, struct file_entry *entry)
{
    return file_take_metadata(answer, &entry->metadata) && take_string(answer, &entry->name) &&
           take_string(answer, &entry->target);
}

const char *file_format_number(int64_t number, char text[FILE_NUMBER_SIZE])
{
    snprintf(text, FILE_NUMBER_SIZE, "%" PRId64, number);
    return number == FILE_ABSENT ? "" : text;
}

struct file_change {
    sandbox_done_fn *done;
    void *context;
};

static void on_changed(void *context, const struct file_answer *answer)
{
    const struct file_change *change = context;
    struct error failure;
    error_set(&failure, answer->number, "%s", strerror(answer->number));
    change->done(change->context, answer->number ? &failure : NULL);
}

static void make_change(struct sandbox *sandbox, const char *const *arguments, struct slice input,
                        sandbox_done_fn *done, void *context)
{
    struct file_change *change = NEW(struct file_change);
    *change = (struct file_change){done, context};
    const struct file_request request = {
        .arguments = arguments,
        .must_finish = true,
        .input = input,
        .max_answer = sizeof(struct file_metadata),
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
