#include "client/cli/command_line/help.h"

#include "client/cli/command_line/options.h"

static void print_overview(const struct cli_command *commands)
{
    puts("usage: sandq [--local] COMMAND [FLAG...]\n\n"
         "Runs untrusted code in sandboxes, on a cluster or with --local on this machine.\n\n"
         "Commands:");
    for (const struct cli_command *command = commands; command->name; command++)
        printf("  %-17s %s\n", command->name, command->summary);
    puts("\nExamples:\n"
         "  sandq --local run -c 'print(6 * 7)'\n"
         "  sandq submit jobs.jsonl > results.jsonl\n"
         "  sandq run --help\n");
}

static void print_usage(const struct cli_command *command)
{
    printf("usage: sandq %s %s\n\n%s.\n\n", command->name, command->synopsis, command->summary);
    if (command->details)
        puts(command->details);
}

static void print_option(const struct cli_option *option)
{
    char letter[] = {'-', option->letter, ',', '\0'}, spelling[64];
    snprintf(spelling, sizeof spelling, "--%s %s", option->name,
             option->placeholder ? option->placeholder : "");
    printf("  %-3s %-25s %s\n", option->letter ? letter : "", spelling, option->help);
}

void help_print(const struct cli_command *commands, const struct cli_command *command)
{
    if (command)
        print_usage(command);
    else
        print_overview(commands);
    puts("Flags:");
    for (const struct cli_option *option = options; option->name; option++)
        if (option_applies(option, command))
            print_option(option);
    if (!command || (command->bit & COMMANDS_RUNNING_JOBS))
        puts("\nWith --local, any setting that `sandq-worker --help` lists is a flag too, such as\n"
             "--mount HOST:GUEST[:ro], which shows a folder of yours in the sandbox, and --runtime docker.");
    putchar('\n');
    settings_print_help(PROGRAM_CLIENT, stdout);
}
