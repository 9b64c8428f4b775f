/* tests/harness/servers/lua.py reads the two lists of libraries in this file. */
#include "common/redis/scripts.h"

/* Every script starts with these files of lua/lib. Each may use those before it. */
#define EACH_LIBRARY(LIBRARY) \
    LIBRARY(prelude) LIBRARY(placement) LIBRARY(tenants) LIBRARY(packed) LIBRARY(jobs) LIBRARY(sessions)

/* Each function costs a little at each call of its script, used or not, so only some scripts get these. */
extern const char lua_reclaim[], lua_cancel_filters[], lua_window[], lua_epochs[], lua_cancels[],
    lua_scopes[], lua_fair_share[], lua_claim[], lua_history[], lua_backlog[], lua_record_time[],
    lua_progress[], lua_migration[];

static const char *const extras[SCRIPT_COUNT][5] = {
    [SCRIPT_admit] = {lua_cancel_filters, lua_window, lua_epochs, lua_cancels},
    [SCRIPT_job_steps] = {lua_scopes, lua_progress, lua_fair_share, lua_claim},
    [SCRIPT_sweep] = {lua_reclaim, lua_scopes, lua_record_time},
    [SCRIPT_report_activity] = {lua_history},
    [SCRIPT_report_backlog] = {lua_history, lua_record_time, lua_backlog},
    [SCRIPT_observe] = {lua_history, lua_record_time, lua_backlog},
    [SCRIPT_join] = {lua_reclaim, lua_migration},
    [SCRIPT_heartbeat] = {lua_reclaim},
    [SCRIPT_leave] = {lua_reclaim},
    [SCRIPT_drain] = {lua_reclaim},
    [SCRIPT_give_back] = {lua_reclaim},
    [SCRIPT_end_session] = {lua_reclaim},
};

#define AS_DECLARATION(name) extern const char lua_##name[];
EACH_LIBRARY(AS_DECLARATION)
EACH_SCRIPT(AS_DECLARATION)

#define AS_SOURCE(name) lua_##name,
#define AS_NAME(name) #name,

const char *script_name(enum script script)
{
    static const char *const names[] = {EACH_SCRIPT(AS_NAME)};
    return names[script];
}

void script_source(enum script script, struct buffer *source)
{
    static const char *const libraries[] = {EACH_LIBRARY(AS_SOURCE)};
    static const char *const scripts[] = {EACH_SCRIPT(AS_SOURCE)};
    for (size_t i = 0; i < LENGTH_OF(libraries); i++)
        buffer_append_text(source, libraries[i]);
    for (const char *const *extra = extras[script]; *extra; extra++)
        buffer_append_text(source, *extra);
    buffer_append_text(source, scripts[script]);
}
