/* The sandq command: its table of commands, and main(). It uses only libsandq's public API. */
#include "client/cli/batch/commands.h"
#include "client/cli/command_line/completion.h"
#include "client/cli/command_line/help.h"
#include "client/cli/command_line/parser.h"
#include "client/cli/cp/commands.h"
#include "client/cli/manage/commands.h"
#include "client/cli/run/commands.h"
#include "client/cli/terminal/interrupt.h"
#include "client/cli/terminal/message.h"

#include <fcntl.h>
#include <locale.h>

#define PROGRAM_DETAILS                                                                            \
    "Its output and exit code are the program's (128 + N after signal N). sandq's own codes are\n" \
    "122 not compiled, 123 cancelled or expired, 124 out of time, 125 sandq failed, and 126\n"     \
    "rejected. A file or a pipe on stdin is sent with the job. Ctrl-C cancels it.\n\n"

static const struct cli_command commands[] = {
    {"run", COMMAND_RUN, command_run, 0, SIZE_MAX, "[FLAG...] (FILE | - | -c CODE) [-- ARG...]",
     "Run code in a sandbox",
     PROGRAM_DETAILS "Examples:\n"
                     "  sandq run -c 'print(6 * 7)'\n"
                     "  sandq run --timeout-ms 2000 solve.py < input.txt\n"
                     "  sandq run -f data.csv --collect '*.png' -o charts plot.py -- --wide\n"},
    {"exec", COMMAND_EXEC, command_exec, 1, SIZE_MAX, "[FLAG...] [--] PROGRAM [ARG...]",
     "Run one of the image's programs in a sandbox",
     PROGRAM_DETAILS "Examples:\n"
                     "  sandq exec -- uname -a\n"
                     "  sandq exec -s mine -- sh -c 'ls | wc -l'\n"
                     "  sandq exec -it -s mine python3\n"},
    {"shell", COMMAND_SHELL, command_shell, 0, 1, "[FLAG...] [SESSION]", "Open a shell in a session",
     "It is bash if the image has it, and else sh. Without a session, it gets one that ends with it.\n"
     "The exit code is the shell's.\n\n"
     "Examples:\n"
     "  sandq shell mine\n"
     "  sandq --local --mount .:/workspace shell\n"},
    {"cp", COMMAND_CP, command_cp, 2, SIZE_MAX, "[FLAG...] SOURCE... DESTINATION",
     "Copy files and folders to or from a session",
     "One side is SESSION:PATH. A source goes into a destination that is a folder, and else takes its\n"
     "name. FOLDER/. means a folder's contents, and - is stdin or stdout.\n\n"
     "Examples:\n"
     "  sandq cp data.csv src mine:\n"
     "  sandq cp mine:/workspace/out/. results\n"},
    {"submit", COMMAND_SUBMIT, command_submit, 1, 1, "[FLAG...] (FILE | -)",
     "Run a file of jobs, and print one result a line",
     "The input is JSON lines, one JSON array or objects in a row, plain or gzipped. A line that is no\n"
     "job gets a rejected result, and the rest still run. The exit code is 0 once every job has its\n"
     "result, whatever its status.\n\n"
     "Examples:\n"
     "  sandq submit --ordered jobs.jsonl > results.jsonl\n"
     "  sandq submit --no-wait --batch nightly jobs.jsonl\n"
     "  sandq submit --resume --batch nightly jobs.jsonl > results.jsonl\n"
     "  echo '{\"code\": \"print(6 * 7)\"}' | sandq submit -\n"},
    {"results", COMMAND_RESULTS, command_results, 0, 0, "[FLAG...] --batch LABEL",
     "Print the results of a batch that was sent earlier",
     "It prints each result that there is, once. With --follow it goes on until every job has its result.\n"
     "A batch that no sandq client sent, as with kcat, has no record of where it starts: give --since.\n\n"
     "Examples:\n"
     "  sandq results --batch nightly --follow > results.jsonl\n"
     "  sandq results --batch by-hand --since 2h\n"},
    {"cancel", COMMAND_CANCEL, command_cancel, 0, 1, "[FLAG...] (ID | --batch LABEL)",
     "Cancel the tenant's jobs of an id or a batch",
     "Each gets a cancelled result, whether it is running, queued or still in Kafka. Jobs that are sent\n"
     "later run as usual. With both an id and a batch, a job must match both.\n\n"
     "Example:\n"
     "  sandq cancel --batch nightly\n"},
    {"session create", COMMAND_SESSION_CREATE, command_session_create, 0, 1, "[FLAG...] [SESSION]",
     "Start a sandbox that keeps its state, and print its name",
     "One that is there already keeps its files. The limits become its jobs' defaults either way.\n\n"
     "Example:\n"
     "  session=$(sandq session create --memory-mib 1024 --ttl-ms 600000)\n"},
    {"session list", COMMAND_SESSION_LIST, command_session_list, 0, 0, "[FLAG...]",
     "List the tenant's sessions", "With --json, each page of the list is one result.\n"},
    {"session show", COMMAND_SESSION_SHOW, command_session_show, 1, 1, "[FLAG...] SESSION",
     "Describe a session", "It waits for the session's earlier jobs, and does not renew it.\n"},
    {"session renew", COMMAND_SESSION_RENEW, command_session_renew, 1, 1, "[FLAG...] SESSION",
     "Put off a session's expiry", NULL},
    {"session destroy", COMMAND_SESSION_DESTROY, command_session_destroy, 1, SIZE_MAX, "[FLAG...] SESSION...",
     "End sessions after their jobs", NULL},
    {"session kill", COMMAND_SESSION_KILL, command_session_kill, 1, SIZE_MAX, "[FLAG...] SESSION...",
     "End sessions at once, and cancel their jobs", NULL},
    {"status", COMMAND_STATUS, command_status, 0, 0, "[FLAG...]", "Show the cluster's workers and its load",
     "The exit code is 0 if a dispatcher answers, whatever it says, and 125 if none does within\n"
     "--connect-timeout-ms.\n"},
    {"bench", COMMAND_BENCH, command_bench, 0, SIZE_MAX, "[FLAG...] [-c CODE | -- PROGRAM [ARG...]]",
     "Measure a cluster's delay and rate on one job",
     "The job is `true` unless you give one. It is sent one at a time, and then many at once. Every\n"
     "result must be ok. If few slots are busy, more workers will not help.\n\n"
     "Examples:\n"
     "  sandq bench --jobs 10000 -c 'print(sum(range(10**6)))'\n"
     "  sandq bench -s trial --jobs 0\n"},
    {"completion", COMMAND_COMPLETION, command_completion, 1, 1, "(bash | zsh | fish)",
     "Print a shell's completion script",
     "The package installs these, so this is for a sandq that lives elsewhere.\n\n"
     "Example:\n"
     "  source <(sandq completion bash)\n"},
    {0},
};

/* If a standard descriptor were closed, the next file to be opened would take its place. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDONLY);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_at(&fd);
}

static int run(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--complete") == 0) {
        completion_print(commands, argc - 2, argv + 2);
        return EXIT_SUCCESS;
    }
    CLEANUP(cli_invocation_release) struct cli_invocation invocation = {.commands = commands};
    struct error error;
    if (invocation_parse(&invocation, argc, argv, &error) < 0)
        return fail_with(EXIT_USAGE, &error);
    if (invocation.help)
        help_print(commands, invocation.command);
    else if (invocation.version)
        printf("sandq %s\n", sandq_version());
    else if (invocation.print_config)
        settings_print(&invocation.settings, PROGRAM_CLIENT, stdout);
    else
        return invocation.command->run(&invocation);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    setlocale(LC_CTYPE, "C.UTF-8"); /* results are UTF-8 in any locale */
    int exit_code = run(argc, argv);
    if (interrupt_signal())
        return EXIT_SIGNAL_BASE + interrupt_signal();
    if ((fflush(stdout) == 0 && !ferror(stdout)) || exit_code == EXIT_TROUBLE)
        return exit_code;
    return fail(EXIT_TROUBLE, "cannot write all of the output");
}
