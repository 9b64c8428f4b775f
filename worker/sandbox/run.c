/* sandbox_run(): runs a job's program in the foreground. */
#include "common/alloc/alloc.h"
#include "worker/sandbox/program.h"

#include <sys/param.h>

_Static_assert((int)CHANNEL_TAIL_BYTES == (int)OUTPUT_TAIL_BYTES, "the agent keeps the result's tail");
_Static_assert((int)CHANNEL_NO_VALUE == (int)LIMIT_UNSET, "limits cross the channel as they are");
_Static_assert((int)CHANNEL_NO_VALUE == (int)USAGE_UNKNOWN, "and so does usage");

enum {
    /* The headroom of every memory limit has room for this much input. */
    MAX_UNRESERVED_INPUT_BYTES = 4 << 20,
    SLOWEST_INPUT_BYTES_PER_MS = 4000,
};

struct program_run {
    struct sandbox_request request;
    sandbox_ended_fn *ended;
    sandbox_output_fn *on_output;
    struct program_end end;
    int64_t whole_output_bytes; /* what the agent sends of a stream before it skips */
    int64_t input_bytes;
    bool is_reserving; /* the runtime is making room for the input */
    bool has_early_end;
    struct subprocess_end early_end; /* of a subprocess that was cancelled meanwhile */
};

static void finish(struct program_run *run, const struct subprocess_end *subprocess)
{
    struct error failure;
    if (!program_take_end(run->request.sandbox, &run->end, subprocess, &failure)) {
        sandbox_lose(run->request.sandbox, SANDBOX_DIED, failure.message);
        return;
    }
    request_end(&run->request);
    run->ended(run->request.context, &run->end);
    request_free(&run->request);
}

static void on_reserved(void *context, const struct error *failure)
{
    struct program_run *run = context;
    struct sandbox *sandbox = run->request.sandbox;
    run->is_reserving = false;
    if (sandbox->lost)
        return;
    if (run->has_early_end) {
        finish(run, &run->early_end);
    } else if (failure) {
        sandbox_lose(sandbox, SANDBOX_DIED, failure->message);
    } else {
        input_resume(&run->request.input);
        sandbox_flush(sandbox);
    }
}

static void reserve_input(struct sandbox_request *request)
{
    struct program_run *run = (struct program_run *)request;
    struct container *container = request->sandbox->container;
    if (!request->input.is_paused || run->is_reserving)
        return;
    run->is_reserving =
        container->runtime->driver->reserve_input(container, run->input_bytes, on_reserved, run);
    if (!run->is_reserving)
        on_reserved(run, NULL);
}

static bool is_output(uint64_t type)
{
    return type == FRAME_STDOUT || type == FRAME_STDERR;
}

static struct output *output_of(struct program_run *run, uint64_t type)
{
    return type == FRAME_STDOUT ? &run->end.out : &run->end.err;
}

static bool skip_output(struct program_run *run, const struct frame *frame)
{
    struct output_span gap;
    if (!frame_unpack(frame, &gap, sizeof gap) || !is_output(gap.type))
        return false;
    struct output *output = output_of(run, gap.type);
    /* A gap comes once, straight after the start of the stream. */
    if (output->total != (uint64_t)run->whole_output_bytes || gap.size == 0 || gap.size > INT64_MAX / 2)
        return false;
    output_skip(output, gap.size);
    return true;
}

static bool receive(struct sandbox_request *request, const struct frame *frame)
{
    struct program_run *run = (struct program_run *)request;
    if (is_output(frame->type)) {
        output_append(output_of(run, frame->type), frame->payload.data, frame->payload.size);
        if (run->on_output)
            run->on_output(request->context, frame->type == FRAME_STDERR, frame->payload);
        return true;
    }
    if (frame->type == FRAME_SKIPPED)
        return skip_output(run, frame);

    struct subprocess_end end;
    if (!request_read_end(frame, &end))
        return false;
    /* The runtime's answer must not find the request gone, or cross the next request's change of limits. */
    run->has_early_end = run->is_reserving;
    run->early_end = end;
    if (!run->has_early_end)
        finish(run, &end);
    return true;
}

static void release(struct sandbox_request *request)
{
    struct program_run *run = (struct program_run *)request;
    output_release(&run->end.out);
    output_release(&run->end.err);
}

static const struct request_kind run_kind = {receive, reserve_input, release};

static int64_t whole_output_bytes(const struct program_spec *program)
{
    if (program->on_output && program->enough_output == 0)
        return CHANNEL_NO_VALUE;
    return MAX(program->enough_output, program->limits.of[LIMIT_OUTPUT_BYTES]);
}

static void begin_with_open_input(struct sandbox *sandbox, struct sandbox_request *request,
                                  const struct subprocess_spec *subprocess)
{
    request->stream = sandbox_queue_subprocess(sandbox, subprocess);
    request->input = input_of(&sandbox->channel, FRAME_INPUT, request->stream);
    request_begin(sandbox, request, subprocess->start.timeout_ms);
}

size_t sandbox_write_input(struct sandbox *sandbox, struct slice bytes, bool closes)
{
    struct input_sender *input = &sandbox->request->input;
    input_add(input, bytes);
    if (closes)
        input_close(input);
    sandbox_flush(sandbox);
    return input_queued(input);
}

void sandbox_run(struct sandbox *sandbox, const struct program_spec *program, sandbox_ended_fn *ended,
                 void *context)
{
    const int64_t *limit = program->limits.of;
    bool uses_proxy = program->grant || sandbox->grant;

    struct program_run *run = NEW(struct program_run);
    run->request = (struct sandbox_request){
        .kind = &run_kind, .context = context, .uses_proxy = uses_proxy, .is_cancellable = true};
    run->ended = ended;
    run->on_output = program->on_output;
    run->whole_output_bytes = whole_output_bytes(program);
    run->end.out.limit = run->end.err.limit = (size_t)limit[LIMIT_OUTPUT_BYTES];
    run->input_bytes = (int64_t)(program->input.size + (program->input_file ? program->input_file->size : 0));
    run->request.stdin_bytes = run->input_bytes;
    if (uses_proxy)
        sandbox_open_proxy(sandbox);

    AUTO_BUFFER struct buffer environment = program_environment(sandbox, program->env, uses_proxy);
    const struct subprocess_spec subprocess = {
        .start.kind = SUBPROCESS_PROGRAM,
        .start.flags = (program->streams_input ? 0 : SUBPROCESS_HAS_STDIN_FILE) |
                       (program->on_output ? SUBPROCESS_IS_PACED : 0) |
                       (program->grant ? SUBPROCESS_OWNS_TUNNELS : 0) | program->startup,
        .start.timeout_ms = limit[LIMIT_TIMEOUT_MS],
        .start.cpu_ms = limit[LIMIT_CPU_MS],
        .start.memory_bytes = sandbox->limits.of[LIMIT_MEMORY_MIB] << 20,
        .start.output_bytes = run->whole_output_bytes,
        .cwd = program->cwd,
        .arguments = program->argv,
        .environment = buffer_slice(&environment),
        .code_name = program->code_name,
        .code = program->code,
        .input = program->input,
        .input_file = program->input_file,
        .pauses_input = run->input_bytes > MAX_UNRESERVED_INPUT_BYTES && sandbox->container &&
                        sandbox->container->runtime->driver->reserve_input,
        .loading_ms = run->input_bytes / SLOWEST_INPUT_BYTES_PER_MS,
    };
    (program->streams_input ? begin_with_open_input : request_begin_subprocess)(sandbox, &run->request,
                                                                                &subprocess);
    if (program->grant && sandbox->proxy)
        sandbox->proxy_driver->override_grant(sandbox->proxy, program->grant, run->request.stream);
}
