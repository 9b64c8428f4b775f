/* --help, from the tables of commands, flags and settings. */
#pragma once

#include "client/cli/commands.h"

/* With NULL, the overview. */
void help_print(const struct command *command);
