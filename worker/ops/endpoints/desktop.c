#include "worker/ops/endpoints/desktop.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "worker/ops/endpoints/endpoints.h"
#include "worker/ops/steps/program.h"
#include "worker/sandbox/process.h"

#define SCRIPT_NAME "sandq-desktop.py"
#define DEFAULT_SCREEN "1280x800"

extern const char desktop_script[], desktop_page[];

enum {
    DESKTOP_PORT = PROXY_PORT + 1,
    START_TIMEOUT_MS = 60000,
    RECHECK_MS = 20,
    MAX_ERRORS_BYTES = 300,
    EXIT_BAD_SIZE = 64,
    EXIT_MISSING = 127, /* from the script, or from the agent if there is no Python */
};

/* A part of the session. */
struct desktop {
    struct process *process;
    bool is_ready;
    double started_at_ms;
    struct buffer errors;   /* the end of the script's stderr */
    struct problem failure; /* of a start, until a job has reported it */
};

static void stop(void *part)
{
    struct desktop *desktop = part;
    process_release(TAKE_PTR(desktop->process));
    buffer_release(&desktop->errors);
    desktop->is_ready = false;
}

static const struct part_kind desktop_kind = {sizeof(struct desktop), stop};

static void on_output(void *context, enum process_stream stream, struct slice bytes)
{
    struct desktop *desktop = context;
    desktop->is_ready |= stream == PROCESS_STDOUT;
    if (desktop->is_ready)
        return;
    buffer_append(&desktop->errors, bytes.data, bytes.size);
    if (desktop->errors.size > MAX_ERRORS_BYTES)
        buffer_drop_front(&desktop->errors, desktop->errors.size - MAX_ERRORS_BYTES);
}

static void explain(const struct program_end *end, struct slice errors, struct problem *failure)
{
    int size = (int)errors.size - (errors.size > 0 && errors.data[errors.size - 1] == '\n');
    if (end->exit_code == EXIT_MISSING)
        problem_set(failure, PROBLEM_LANGUAGE_UNAVAILABLE, "language",
                    "the session's image lacks what a desktop needs (compose/images/vnc has it all): %.*s",
                    size, errors.data);
    else if (end->exit_code == EXIT_BAD_SIZE)
        problem_set(failure, PROBLEM_INVALID_JOB, "env.SANDQ_SCREEN",
                    "SANDQ_SCREEN must be WIDTHxHEIGHT, each from 100 to 9999");
    else if (end->no_room || end->limit_hit != LIMIT_NONE)
        problem_set(failure, PROBLEM_LIMIT_EXCEEDED, "limits",
                    "the session has too little memory or too many processes to start a desktop");
    else
        problem_set(failure, PROBLEM_RUNTIME_FAILURE, NULL, "the desktop did not start: %.*s", size,
                    errors.data);
}

static void on_ended(void *context, struct program_end *end)
{
    struct desktop *desktop = context;
    if (!desktop->is_ready)
        explain(end, buffer_slice(&desktop->errors), &desktop->failure);
    stop(desktop);
}

static void start(struct desktop *desktop, const struct task *task)
{
    static const struct process_hooks hooks = {.output = on_output, .ended = on_ended};
    AUTO_JSON json_t *variables = task_variables(task);
    const char *screen = json_member_string(variables, "SANDQ_SCREEN");
    AUTO_FREE char *port = alloc_printf("%d", DESKTOP_PORT);
    const char *script = SANDBOX_CODE_DIR "/" SCRIPT_NAME;
    const struct process_spec spec = {
        .argv = (const char *const[]){"python3", "-I", script, port, screen ? screen : DEFAULT_SCREEN, NULL},
        .cwd = "/",
        .code_name = SCRIPT_NAME,
        .code = slice_of(desktop_script),
    };
    desktop->process = process_start(task->sandbox, &spec, &hooks, desktop);
    desktop->started_at_ms = clock_monotonic_ms();
    process_write(desktop->process, slice_of(desktop_page));
    process_close_input(desktop->process);
}

enum step_result step_check_desktop(struct task *task)
{
    if (!task->language->needs_display)
        return STEP_DONE;
    if (!job_is_in_session(&task->job))
        task_fail(task, PROBLEM_INVALID_JOB, "session",
                  "%s needs a session, since its desktop would end with the job", task->language->name);
    else
        endpoints_check_served(task->executor->services.endpoints, &task->result.problem);
    return STEP_DONE;
}

enum step_result step_start_desktop(struct task *task)
{
    if (!task->language->needs_display)
        return STEP_DONE;
    struct desktop *desktop = parts_get(&task->session->parts, &desktop_kind);
    if (desktop->process && !desktop->is_ready &&
        clock_monotonic_ms() > desktop->started_at_ms + START_TIMEOUT_MS) {
        stop(desktop);
        problem_set(&desktop->failure, PROBLEM_RUNTIME_FAILURE, NULL,
                    "the desktop took over a minute to start");
    }
    if (desktop->failure.code != PROBLEM_NONE) {
        task->result.problem = TAKE_AND_LEAVE(desktop->failure, (struct problem){0});
        return STEP_DONE;
    }
    if (!desktop->process)
        start(desktop, task);
    if (!desktop->is_ready)
        return task_retry_after(task, RECHECK_MS);

    sandbox_add_variable(task->sandbox, "DISPLAY=:0");
    json_t *url = endpoint_open(session_endpoints(task->session), DESKTOP_PORT, &task->result.problem);
    if (url)
        result_add_extra(&task->result, "vnc_url", url);
    return STEP_DONE;
}
