/* sandq, the command line. It reaches a cluster or a local worker through libsandq's public API alone. */
#include "client/cli/completion.h"
#include "client/cli/exit_code.h"
#include "client/cli/help.h"
#include "client/cli/interrupt.h"
#include "client/cli/terminal.h"

#include <fcntl.h>
#include <locale.h>

/* If one were closed, the next descriptor to be opened would take its place. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDONLY);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_at(&fd);
}

static int carry_out(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--complete") == 0) {
        completion_print(argc - 2, argv + 2);
        return EXIT_SUCCESS;
    }
    CLEANUP(invocation_release) struct invocation invocation = {0};
    struct error error;
    if (invocation_parse(&invocation, argc, argv, &error) < 0)
        return fail_with(EXIT_USAGE, &error);
    if (invocation.help)
        help_print(invocation.command);
    else if (invocation.version)
        printf("sandq %s\n", sandq_version());
    else if (invocation.print_config)
        settings_print(&invocation.settings, PROGRAM_CLIENT, stdout);
    else
        return invocation.command->carry_out(&invocation);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    setlocale(LC_CTYPE, "C.UTF-8"); /* results are UTF-8 in any locale */
    int exit_code = carry_out(argc, argv);
    if (interrupt_signal())
        return EXIT_SIGNAL_BASE + interrupt_signal();
    if ((fflush(stdout) == 0 && !ferror(stdout)) || exit_code == EXIT_TROUBLE)
        return exit_code;
    say("cannot write all of the output");
    return EXIT_TROUBLE;
}
