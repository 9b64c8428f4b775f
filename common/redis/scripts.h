/* The Lua scripts, which are the only way that anything in Redis is read or changed. */
#pragma once

#include "common/base/buffer.h"

/* Each is lua/NAME.lua. */
#define EACH_SCRIPT(SCRIPT)      \
    SCRIPT(join)                 \
    SCRIPT(heartbeat)            \
    SCRIPT(leave)                \
    SCRIPT(admit)                \
    SCRIPT(job_steps)            \
    SCRIPT(take_dispatcher_jobs) \
    SCRIPT(drain)                \
    SCRIPT(give_back)            \
    SCRIPT(describe_session)     \
    SCRIPT(end_session)          \
    SCRIPT(sweep)                \
    SCRIPT(report_activity)      \
    SCRIPT(report_backlog)       \
    SCRIPT(observe)              \
    SCRIPT(list_sessions)        \
    SCRIPT(list_workers)

#define AS_SCRIPT_ID(name) SCRIPT_##name,
enum script {
    EACH_SCRIPT(AS_SCRIPT_ID) SCRIPT_COUNT,
};

const char *script_name(enum script script);

/* Appends the files of lua/lib that the script uses, and then the script. */
void script_source(enum script script, struct buffer *source);
