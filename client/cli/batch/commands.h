/* The commands that send many jobs, or read their results. */
#pragma once

#include "client/cli/command_line/invocation.h"

command_function command_submit, command_results, command_bench;
