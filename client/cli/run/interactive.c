#include "client/cli/run/interactive.h"

#include "client/cli/command_line/job_fields.h"
#include "client/cli/request/payload.h"
#include "client/cli/run/attachment.h"
#include "client/cli/run/commands.h"
#include "client/cli/terminal/interrupt.h"
#include "client/cli/terminal/message.h"
#include "client/cli/terminal/raw_mode.h"

#define DEFAULT_TERM "xterm-256color"
#define SANDBOX_FIELDS "tenant", "session", "create", "sandbox", "limits"

enum {
    TEMPORARY_SESSION_TTL_MS = 60000, /* in case this process is killed */
};

extern const char shell_script[];

const char *interactive_conflicting_flag(const struct cli_invocation *invocation)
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

static int write_files(struct cli_request *request)
{
    const json_t *files = json_member(request->invocation->job, "files");
    int exit_code = 0;
    for (size_t i = 0; exit_code == 0 && i < json_array_size(files); i++) {
        AUTO_JSON json_t *job = REQUEST_JOB(request, "file.write", SANDBOX_FIELDS);
        json_object_update(job, json_array_get(files, i));
        exit_code = request_report(request, job);
    }
    return exit_code;
}

static int start_process(struct cli_request *request)
{
    AUTO_JSON json_t *job =
        REQUEST_JOB(request, "process.start", SANDBOX_FIELDS, "argv", "command", "env", "cwd");
    job_set(job, "attached_ms", json_integer(ATTACHED_MS));
    if (request->invocation->tty) {
        struct slice term = slice_of(getenv("TERM"));
        job_set(job, "pty", terminal_size());
        if (!json_member(json_member(job, "env"), "TERM"))
            job_set(job, "env.TERM", json_from_bytes(term.size > 0 ? term : slice_of(DEFAULT_TERM)));
    }
    return request_report(request, job);
}

static int run_process(struct cli_request *request)
{
    int exit_code = write_files(request);
    if (exit_code == 0)
        exit_code = start_process(request);
    if (exit_code != 0)
        return exit_code;
    json_object_set(request->invocation->job, "process", request_data_member(request, "process"));
    return attachment_run(request);
}

int interactive_run(struct cli_invocation *invocation)
{
    AUTO_REQUEST struct cli_request request = {.invocation = invocation};
    struct error error;
    int exit_code = payload_attach(&request, false);
    if (exit_code != 0)
        return exit_code;
    if (request_connect(&request, &error) < 0)
        return fail_with(EXIT_TROUBLE, &error);

    interrupt_defer();
    if (json_member(invocation->job, "session"))
        return run_process(&request);
    AUTO_JSON json_t *create = REQUEST_JOB(&request, "session.create", "tenant", "sandbox", "limits");
    job_set(create, "ttl_ms", json_integer(TEMPORARY_SESSION_TTL_MS));
    exit_code = request_report(&request, create);
    if (exit_code != 0)
        return exit_code;
    json_object_set(invocation->job, "session", request_data_member(&request, "session"));
    exit_code = run_process(&request);
    request_kill_session(&request);
    return exit_code;
}

int command_shell(struct cli_invocation *invocation)
{
    struct error error;
    if (invocation->json)
        return fail(EXIT_USAGE, "shell has no result for --json to print");
    if (invocation->operand_count > 0 &&
        job_set_session(invocation->job, slice_of(invocation->operands[0]), &error) < 0)
        return fail_with(EXIT_USAGE, &error);
    job_set(invocation->job, "command", json_string(shell_script));
    invocation->stdin_mode = STDIN_ALWAYS;
    interrupt_catch();
    invocation->tty |= isatty(STDIN_FILENO);
    return interactive_run(invocation);
}
