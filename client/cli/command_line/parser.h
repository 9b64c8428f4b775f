/* Turns the program's arguments into an invocation. */
#pragma once

#include "client/cli/command_line/invocation.h"

/* Start with {.commands = ...}, and release the invocation even if this fails. */
int invocation_parse(struct cli_invocation *invocation, int argc, char *const *argv, struct error *error);
