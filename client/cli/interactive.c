#include "client/cli/interactive.h"

#include "client/cli/attachment.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/exit_code.h"
#include "client/cli/interrupt.h"
#include "client/cli/job_fields.h"
#include "client/cli/outcome.h"
#include "client/cli/payload.h"
#include "client/cli/temporary_session.h"
#include "client/cli/terminal.h"

#define USUAL_TERM "xterm-256color"
#define SANDBOX_FIELDS "tenant", "session", "create", "sandbox", "limits"

extern const char shell_script[];

const char *interactive_obstacle(const struct invocation *invocation)
{
    const json_t *job = invocation->job, *limits = json_member(job, "limits");
    const struct {
        const char *flag;
        bool given;
    } flags[] = {
        {"--json", invocation->json},
        {"--meta", invocation->meta},
        {"--output-dir", invocation->output_dir},
        {"--collect", json_member(job, "collect")},
        {"--id", json_member(job, "id")},
        {"--batch", json_member(job, "batch")},
        {"--deadline", json_member(job, "deadline")},
        {"--timeout-ms", json_member(limits, "timeout_ms")},
        {"--cpu-ms", json_member(limits, "cpu_ms")},
        {"--output-bytes", json_member(limits, "output_bytes")},
    };
    for (size_t i = 0; i < LENGTH_OF(flags); i++)
        if (flags[i].given)
            return flags[i].flag;
    return NULL;
}

/* Each of these returns an exit code. */
static int check_exchange(const struct request *request, int exit_code)
{
    if (exit_code != 0)
        return exit_code;
    outcome_explain(request->answer, request->result);
    return outcome_exit_code(request->answer);
}

static int require_done(struct request *request, const json_t *job)
{
    return check_exchange(request, request_exchange(request, job));
}

static int write_files(struct request *request)
{
    const json_t *files = json_member(request->invocation->job, "files");
    int exit_code = 0;
    for (size_t i = 0; exit_code == 0 && i < json_array_size(files); i++) {
        AUTO_JSON json_t *job =
            request_new_job(request, "file.write", (const char *[]){SANDBOX_FIELDS, NULL});
        json_object_update(job, json_array_get(files, i));
        exit_code = require_done(request, job);
    }
    return exit_code;
}

static int start_process(struct request *request)
{
    AUTO_JSON json_t *job = request_new_job(
        request, "process.start", (const char *[]){SANDBOX_FIELDS, "argv", "command", "env", "cwd", NULL});
    job_set(job, "attached_ms", json_integer(ATTACHED_MS));
    if (request->invocation->tty) {
        struct slice term = slice_of(getenv("TERM"));
        job_set(job, "pty", console_size());
        if (!json_member(json_member(job, "env"), "TERM"))
            job_set(job, "env.TERM", json_from_bytes(term.size > 0 ? term : slice_of(USUAL_TERM)));
    }
    return require_done(request, job);
}

static int run_process(struct request *request)
{
    int exit_code = write_files(request);
    if (exit_code == 0)
        exit_code = start_process(request);
    if (exit_code != 0)
        return exit_code;
    json_object_set(request->invocation->job, "process", request_datum(request, "process"));
    return attachment_run(request);
}

int interactive_run(struct invocation *invocation)
{
    AUTO_REQUEST struct request request = {.invocation = invocation};
    struct error error;
    int exit_code = payload_attach(&request, false);
    if (exit_code != 0)
        return exit_code;
    if (request_connect(&request, &error) < 0)
        return fail_with(EXIT_TROUBLE, &error);

    interrupt_defer();
    if (json_member(invocation->job, "session"))
        return run_process(&request);
    exit_code = check_exchange(&request, temporary_session_create(&request));
    if (exit_code != 0)
        return exit_code;
    exit_code = run_process(&request);
    temporary_session_end(&request);
    return exit_code;
}

int command_shell(struct invocation *invocation)
{
    struct error error;
    if (invocation->json) {
        say("shell has no result for --json to print");
        return EXIT_USAGE;
    }
    if (invocation->operand_count > 0 &&
        job_set_session(invocation->job, slice_of(invocation->operands[0]), &error) < 0)
        return fail_with(EXIT_USAGE, &error);
    job_set(invocation->job, "command", json_string(shell_script));
    invocation->stdin_mode = STDIN_ALWAYS;
    interrupt_catch();
    invocation->tty |= isatty(STDIN_FILENO);
    return interactive_run(invocation);
}
