/* The commands that run a program. */
#pragma once

#include "client/cli/command_line/invocation.h"

command_function command_run, command_exec, command_shell;
