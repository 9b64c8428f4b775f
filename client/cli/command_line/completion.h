/* Shell completion: `sandq completion` prints a script, and the script calls `sandq --complete WORD...`. */
#pragma once

#include "client/cli/command_line/invocation.h"

command_function command_completion;

/* Prints each completion of the last word on a line, followed by a tab and its description if it has one. */
void completion_print(const struct cli_command *commands, int count, char *const *words);
