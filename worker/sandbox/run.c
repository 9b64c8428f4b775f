/* sandbox_run(). */
#include "worker/sandbox/request.h"

#include "common/base/alloc.h"
#include "worker/sandbox/environment.h"

_Static_assert((int)CHANNEL_TAIL_BYTES == (int)OUTPUT_TAIL_BYTES, "the agent keeps the result's tail");
_Static_assert((int)CHANNEL_NO_VALUE == (int)LIMIT_UNSET, "limits cross the channel as they are");
_Static_assert((int)CHANNEL_NO_VALUE == (int)USAGE_UNKNOWN, "and so does usage");

struct run {
    struct request request;
    sandbox_ended_fn *ended;
    struct program_end end;
};

static enum limit limit_of(enum task_verdict verdict)
{
    switch (verdict) {
    case VERDICT_TIMEOUT:
        return LIMIT_TIMEOUT_MS;
    case VERDICT_CPU_TIME:
        return LIMIT_CPU_MS;
    case VERDICT_MEMORY:
        return LIMIT_MEMORY_MIB;
    default:
        return LIMIT_NONE;
    }
}

static void finish(struct run *run, const struct task_end *task)
{
    struct error failure;
    if (task->verdict == VERDICT_NOT_STARTED) {
        error_set(&failure, task->error_number, "cannot start a process: %s", strerror(task->error_number));
        sandbox_lose(run->request.sandbox, SANDBOX_DIED, failure.message);
        return;
    }
    if (task->verdict == VERDICT_BAD_CWD) {
        error_set(&failure, task->error_number, "%s", strerror(task->error_number));
        run->end.bad_cwd = &failure;
    }
    run->end.not_found = task->verdict == VERDICT_EXITED && task->error_number == ENOENT;
    run->end.exit_code = task->exit_code;
    run->end.signal = task->signal;
    run->end.limit_hit = limit_of(task->verdict);
    run->end.cancelled = task->verdict == VERDICT_KILLED;
    run->end.usage = (struct usage){
        .wall_us = task->usage.wall_us,
        .cpu_user_us = task->usage.cpu_user_us,
        .cpu_system_us = task->usage.cpu_system_us,
        .memory_peak_bytes = task->usage.memory_peak_bytes,
        .read_bytes = task->usage.read_bytes,
        .write_bytes = task->usage.write_bytes,
    };
    request_end(&run->request);
    run->ended(run->request.context, &run->end);
    request_free(&run->request);
}

static bool is_output(uint64_t type)
{
    return type == FRAME_STDOUT || type == FRAME_STDERR;
}

static struct output *output_of(struct run *run, uint64_t type)
{
    return type == FRAME_STDOUT ? &run->end.out : &run->end.err;
}

static bool skip_output(struct run *run, const struct frame *frame)
{
    struct output_span gap;
    if (!frame_unpack(frame, &gap, sizeof gap) || !is_output(gap.type))
        return false;
    struct output *output = output_of(run, gap.type);
    /* A gap comes once, straight after the start of the stream. */
    if (output->total != output->limit || gap.size == 0 || gap.size > INT64_MAX / 2)
        return false;
    output_skip(output, gap.size);
    return true;
}

static bool receive(struct request *request, const struct frame *frame)
{
    struct run *run = (struct run *)request;
    if (is_output(frame->type)) {
        output_append(output_of(run, frame->type), frame->payload.data, frame->payload.size);
        return true;
    }
    if (frame->type == FRAME_SKIPPED)
        return skip_output(run, frame);

    struct task_end end;
    if (!request_read_end(frame, &end))
        return false;
    finish(run, &end);
    return true;
}

static void release(struct request *request)
{
    struct run *run = (struct run *)request;
    output_release(&run->end.out);
    output_release(&run->end.err);
}

static const struct request_kind run_kind = {.receive = receive, .release = release, .cancellable = true};

void sandbox_run(struct sandbox *sandbox, const struct program_spec *program, sandbox_ended_fn *ended,
                 void *context)
{
    const int64_t *limit = program->limits.of;
    int64_t memory_mib = sandbox->limits.of[LIMIT_MEMORY_MIB];

    struct run *run = NEW(struct run);
    run->request = (struct request){.kind = &run_kind, .context = context};
    run->ended = ended;
    run->end.out.limit = run->end.err.limit = (size_t)limit[LIMIT_OUTPUT_BYTES];

    const struct grant *grant = program->grant ? program->grant : &sandbox->grant;
    if (grant->kind != GRANT_NONE && !sandbox->lost)
        request_open_proxy(sandbox, grant);

    const struct environment_sources sources = {
        .cpus = sandbox->limits.of[LIMIT_CPUS],
        .image = sandbox_image_env(sandbox),
        .path_prefix = sandbox->path_prefix.data,
        .proxy = sandbox->proxy ? proxy_variables : NULL,
        .chosen = program->env,
    };
    AUTO_BUFFER struct buffer environment = {0};
    environment_append(&environment, &sources);
    const struct task_spec task = {
        .start.kind = TASK_PROGRAM,
        .start.timeout_ms = limit[LIMIT_TIMEOUT_MS],
        .start.cpu_ms = limit[LIMIT_CPU_MS],
        .start.memory_bytes = memory_mib << 20,
        .start.output_bytes = limit[LIMIT_OUTPUT_BYTES],
        .cwd = program->cwd,
        .arguments = program->argv,
        .environment = {alloc_checked(environment.failed ? NULL : environment.data), environment.size},
        .code_name = program->code_name,
        .code = program->code,
        .input = program->input,
    };
    request_begin_task(sandbox, &run->request, &task);
}
