/* The commands that inspect or manage jobs, sessions and the cluster. */
#pragma once

#include "client/cli/command_line/invocation.h"

command_function command_cancel, command_status, command_session_create, command_session_list,
    command_session_show, command_session_renew, command_session_destroy, command_session_kill;
