#include "common/redis/scripts.h"

/* Each may use those before it. */
#define EACH_LIBRARY(LIBRARY) \
    LIBRARY(frame) LIBRARY(placement) LIBRARY(tenants) LIBRARY(jobs) LIBRARY(sessions)

/* A function costs each call of its script a little, used or not. So only some scripts have these. */
extern const char lua_reclaim[], lua_vetoes[], lua_intake[], lua_epochs[], lua_cancels[], lua_scopes[],
    lua_choice[], lua_claim[], lua_record[], lua_finish[], lua_history[], lua_backlog[];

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
    static const char *const extras[SCRIPT_COUNT][6] = {
        [SCRIPT_admit] = {lua_vetoes, lua_intake, lua_epochs, lua_cancels},
        [SCRIPT_scout] = {lua_vetoes, lua_intake},
        [SCRIPT_turn] = {lua_scopes, lua_choice, lua_claim, lua_record, lua_finish},
        [SCRIPT_sweep] = {lua_reclaim, lua_scopes},
        [SCRIPT_report_activity] = {lua_history},
        [SCRIPT_report_backlog] = {lua_history, lua_backlog},
        [SCRIPT_observe] = {lua_history, lua_backlog},
        [SCRIPT_join] = {lua_reclaim},
        [SCRIPT_beat] = {lua_reclaim},
        [SCRIPT_leave] = {lua_reclaim},
        [SCRIPT_drain] = {lua_reclaim},
        [SCRIPT_give_back] = {lua_reclaim},
        [SCRIPT_end_session] = {lua_reclaim},
    };
    for (size_t i = 0; i < LENGTH_OF(libraries); i++)
        buffer_append_text(source, libraries[i]);
    for (const char *const *extra = extras[script]; *extra; extra++)
        buffer_append_text(source, *extra);
    buffer_append_text(source, scripts[script]);
}
