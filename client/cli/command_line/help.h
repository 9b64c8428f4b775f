/* --help, from the tables of commands, flags and settings. */
#pragma once

#include "client/cli/command_line/invocation.h"

/* Prints the help of `command`, or with NULL an overview of `commands`. */
void help_print(const struct cli_command *commands, const struct cli_command *command);
