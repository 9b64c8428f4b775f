/* `sandq run` and `sandq exec` run a job so that it behaves like a local program. */
#include "client/cli/command_line/job_fields.h"
#include "client/cli/request/payload.h"
#include "client/cli/request/piped_input.h"
#include "client/cli/run/collected_files.h"
#include "client/cli/run/commands.h"
#include "client/cli/run/interactive.h"
#include "client/cli/run/late_input.h"
#include "client/cli/run/live_output.h"
#include "client/cli/run/verdicts.h"
#include "client/cli/terminal/interrupt.h"
#include "client/cli/terminal/message.h"
#include "common/base/clock.h"
#include "common/base/utf8.h"

#include <signal.h>
#include <sys/param.h>

enum {
    LATE_EVENT_MS = 30000,
};

static const struct {
    const char *extension;
    const char *language;
} languages[] = {
    {".py", "python"},      {".sh", "bash"},        {".bash", "bash"},     {".js", "javascript"},
    {".cjs", "javascript"}, {".mjs", "javascript"}, {".ts", "typescript"}, {".c", "c"},
    {".cc", "cpp"},         {".cpp", "cpp"},        {".cxx", "cpp"},       {".java", "java"},
    {".go", "go"},          {".rs", "rust"},
};

static int set_language_by_extension(json_t *job, const char *path, struct error *error)
{
    const char *extension = strrchr(basename(path), '.');
    for (size_t i = 0; extension && i < LENGTH_OF(languages); i++)
        if (strcasecmp(extension, languages[i].extension) == 0)
            return job_set(job, "language", json_string(languages[i].language));
    return error_set(error, EINVAL, "cannot tell the language of %s from its name; give it with -l", path);
}

static int set_code_from(struct cli_invocation *invocation, const char *path, struct error *error)
{
    size_t max_size = (size_t)invocation->settings.max_record_bytes;
    bool from_stdin = strcmp(path, "-") == 0;
    AUTO_BUFFER struct buffer source = {0};
    int status = from_stdin ? piped_input_read(STDIN_FILENO, max_size, &source, error)
                            : buffer_read_file(&source, path, max_size, error);
    if (status < 0)
        return status;
    if (source.size > max_size)
        return error_set(error, EFBIG, "stdin is larger than a job may be: %zu bytes (max-record-bytes)",
                         max_size);
    json_t *code = job_text(utf8_skip_byte_order_mark(buffer_slice(&source)), error);
    if (!code)
        return error_wrap(error, "%s", from_stdin ? "stdin" : path);
    job_set(invocation->job, "code", code);

    if (from_stdin)
        invocation->stdin_mode = STDIN_NEVER;
    if (from_stdin || json_member(invocation->job, "language"))
        return 0;
    return set_language_by_extension(invocation->job, path, error);
}

static int set_arguments(struct cli_invocation *invocation, const char *field, size_t first,
                         struct error *error)
{
    for (size_t i = first; i < invocation->operand_count; i++) {
        json_t *argument = job_text(slice_of(invocation->operands[i]), error);
        if (!argument)
            return error_wrap(error, "the argument '%s'", invocation->operands[i]);
        job_append(invocation->job, field, argument);
    }
    return 0;
}

/* Events and results travel apart, so the end of a long output may be far behind its result. */
static void await_late_events(struct cli_request *request, const struct live_output *live)
{
    struct error ignored;
    for (double silent_ms = 0; live_output_expects_more(live, request->result) && silent_ms < LATE_EVENT_MS &&
                               !interrupt_signal();) {
        int64_t seq = live->next_seq;
        double began_ms = clock_monotonic_ms();
        AUTO_ANSWER sandq_result *none = NULL;
        if (request_next(request, &none, &ignored) < 0)
            return;
        /* A wait is longer than STALL_CHECK_MS only if this process was stopped. */
        silent_ms += MIN(clock_monotonic_ms() - began_ms, STALL_CHECK_MS);
        if (live->next_seq > seq)
            silent_ms = 0;
    }
}

static void print_line(struct slice text, FILE *out)
{
    fwrite(text.data, 1, text.size, out);
    if (text.data[text.size - 1] != '\n')
        putc('\n', out);
}

/* Prints a context's value and traceback, as an interpreter's prompt would. */
static void print_context_value(const struct cli_request *request)
{
    struct slice value = json_slice(json_member(request->result, "value"));
    struct slice traceback = json_slice(json_member(json_member(request->result, "exception"), "traceback"));
    if (value.size > 0)
        print_line(value, stdout);
    if (traceback.size > 0 && !strstr(sandq_result_stderr(request->answer, NULL), traceback.data))
        print_line(traceback, stderr);
    if (!request->invocation->output_dir && json_array_size(json_member(request->result, "files")) > 0)
        say("the code made figures; --output-dir would save them");
}

static bool check_value(const struct cli_request *request)
{
    if (!json_is_true(json_member(request->result, "value_truncated")))
        return true;
    say("only the start of the value was kept: print it to get all of it");
    return json_member(json_member(request->invocation->job, "limits"), "output_bytes");
}

/* Returns false if some of the output is missing. */
static bool show_result(struct cli_request *request, struct live_output *live)
{
    if (json_member(request->invocation->job, "cases")) {
        verdicts_print(request->result);
        outcome_explain(request->answer, request->result);
        return true;
    }
    live_output_show_result(live, request->answer, request->result);
    await_late_events(request, live);
    print_context_value(request);
    bool is_whole = !interrupt_signal() && live_output_check(live) && check_value(request);
    const char *desktop = json_member_string(request->result, "vnc_url");
    if (desktop)
        say("the desktop is at %s", desktop);
    if (interrupt_signal() != SIGPIPE)
        outcome_explain(request->answer, request->result);
    return is_whole;
}

static int show_and_save(struct cli_request *request, struct live_output *live)
{
    const struct cli_invocation *invocation = request->invocation;
    if (invocation->json)
        puts(sandq_result_json(request->answer, NULL));
    bool output_lost = !invocation->json && !show_result(request, live);
    int exit_code = outcome_exit_code(request->answer);
    /* The program's own exit code would suggest that its output is complete. */
    if (output_lost &&
        (exit_code == EXIT_SUCCESS || strcmp(sandq_result_status(request->answer), "failed") == 0))
        exit_code = EXIT_TROUBLE;
    bool files_lost = invocation->output_dir && !collected_files_save(request, invocation->output_dir);
    return exit_code == EXIT_SUCCESS && files_lost ? EXIT_TROUBLE : exit_code;
}

static int send_and_show(struct cli_request *request, struct live_output *live)
{
    int exit_code = request_exchange(request, request->invocation->job);
    return exit_code != 0 ? exit_code : show_and_save(request, live);
}

/* Runs a job that cannot take late input, which is a failure only if some input comes. */
static int run_without_input(struct cli_request *request, struct live_output *live)
{
    int exit_code = send_and_show(request, live);
    AUTO_BUFFER struct buffer missed = {0};
    bool is_open = piped_input_read_available(&request->invocation->settings, &missed);
    if (missed.size > 0)
        return fail(EXIT_TROUBLE, "stdin came too late for this job, which ran without it (-i waits for it)");
    if (is_open && exit_code != EXIT_SUCCESS && !interrupt_signal())
        say("stdin was open but silent, so the job ran without it (-i waits for it)");
    return exit_code;
}

static bool has_own_input_for_each_case(const json_t *job)
{
    const json_t *cases = json_member(job, "cases");
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *one = json_array_get(cases, i);
        if (!json_member(one, "stdin") && !json_member(one, "stdin_base64") &&
            !json_member(one, "stdin_blob"))
            return false;
    }
    return cases;
}

/* If this is true, the job has not started, and none of its input has been read. */
static bool got_no_session(const struct cli_request *request)
{
    const char *code = sandq_result_error_code(request->answer);
    return !json_is_true(json_member(request->result, "session_created")) && code &&
           (strcmp(sandq_result_status(request->answer), "rejected") == 0 ||
            strcmp(code, "no_capacity") == 0);
}

/*
 * Only a job in a session can take input while it runs. If the user named none, the job itself creates a
 * temporary session, since a session created earlier could expire while the job waits behind a backlog.
 */
static int run_with_late_input(struct cli_request *request, struct live_output *live)
{
    json_t *job = request->invocation->job;
    if (json_member(job, "cases"))
        return run_without_input(request, live);
    const bool is_temporary = !json_member(job, "session");
    struct error error;
    struct late_input late = {.destroys_session = is_temporary && !request->invocation->local};
    if (late_input_attach(&late, request, &error) < 0)
        return fail_with(EXIT_TROUBLE, &error);
    if (is_temporary)
        json_object_set(job, "session", json_member(job, "stdin_process"));
    int exit_code = request_exchange(request, job);
    if (exit_code != 0)
        return exit_code;

    const bool has_all_input = late_input_finish(&late);
    if (is_temporary && got_no_session(request) && !interrupt_signal()) {
        json_object_del(job, "session");
        json_object_del(job, "stdin_process");
        return run_without_input(request, live);
    }
    exit_code = has_all_input ? show_and_save(request, live) : EXIT_TROUBLE;
    if (is_temporary)
        request_kill_session(request);
    return exit_code;
}

static int run_job(struct cli_request *request, const char *op, struct live_output *live)
{
    struct error error;
    const struct cli_invocation *invocation = request->invocation;
    enum piped_input_use input = has_own_input_for_each_case(invocation->job)
                                     ? PIPED_INPUT_UNUSED
                                     : piped_input_choose(invocation->stdin_mode);
    int exit_code = payload_attach(request, input == PIPED_INPUT_WHOLE);
    if (exit_code != 0)
        return exit_code;
    if (request_connect(request, &error) < 0)
        return fail_with(EXIT_TROUBLE, &error);
    interrupt_defer();
    job_set(invocation->job, "op", json_string(op));
    return input == PIPED_INPUT_LATE ? run_with_late_input(request, live) : send_and_show(request, live);
}

static int run_program(struct cli_invocation *invocation, const char *op)
{
    /* The job's code names the files, so they are saved only in a folder that the user chose. */
    bool collects = json_member(invocation->job, "collect");
    if (collects && !invocation->output_dir && !invocation->json)
        return fail(EXIT_USAGE, "--collect needs --output-dir or --json");
    if (!collects && invocation->output_dir && !json_member(invocation->job, "context"))
        return fail(EXIT_USAGE, "--output-dir needs --collect or --context");

    int64_t limit =
        json_int64(json_member(json_member(invocation->job, "limits"), "output_bytes"), INT64_MAX);
    CLEANUP(live_output_release) struct live_output live;
    live_output_init(&live, (uint64_t)limit, (size_t)invocation->settings.max_record_bytes);
    AUTO_REQUEST struct cli_request request = {.invocation = invocation};
    if (!invocation->json && !json_member(invocation->job, "cases")) {
        job_set(invocation->job, "live_output", json_string("all"));
        request.on_event = live_output_on_event;
        request.event_context = &live;
    }
    return run_job(&request, op, &live);
}

int command_run(struct cli_invocation *invocation)
{
    struct error error;
    bool from_file = !json_member(invocation->job, "code");
    interrupt_catch();
    if (from_file && invocation->operand_count == 0)
        return fail(EXIT_USAGE, "run needs a file, - for stdin, or -c CODE");
    if ((from_file && set_code_from(invocation, invocation->operands[0], &error) < 0) ||
        set_arguments(invocation, "args", from_file, &error) < 0)
        return fail_with(error.number == EFBIG ? EXIT_REJECTED : EXIT_USAGE, &error);
    return run_program(invocation, "run");
}

int command_exec(struct cli_invocation *invocation)
{
    struct error error;
    if (set_arguments(invocation, "argv", 0, &error) < 0)
        return fail_with(EXIT_USAGE, &error);
    interrupt_catch();
    const char *conflict = interactive_conflicting_flag(invocation);
    if (invocation->tty && conflict)
        return fail(EXIT_USAGE, "%s is for a job, and with -t the program runs as a process", conflict);
    bool is_interactive = invocation->tty || (invocation->stdin_mode == STDIN_ALWAYS && !conflict);
    return is_interactive ? interactive_run(invocation) : run_program(invocation, "exec");
}
