/* The command that copies files to or from a session. */
#pragma once

#include "client/cli/command_line/invocation.h"

command_function command_cp;
