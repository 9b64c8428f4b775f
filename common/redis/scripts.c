#include "common/redis/scripts.h"

/* Each may use those before it. */
#define EACH_LIBRARY(LIBRARY) \
    LIBRARY(frame) LIBRARY(placement) LIBRARY(jobs) LIBRARY(sessions) LIBRARY(reclaim)

/* A function costs each call of its script a little, used or not. So only some scripts have these. */
#define EACH_EXTRA(LIBRARY) LIBRARY(vetoes) LIBRARY(intake) LIBRARY(cancels) LIBRARY(scopes)

#define AS_DECLARATION(name) extern const char lua_##name[];
EACH_LIBRARY(AS_DECLARATION)
EACH_EXTRA(AS_DECLARATION)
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
    static const char *const extras[SCRIPT_COUNT][4] = {
        [SCRIPT_admit] = {lua_vetoes, lua_intake, lua_cancels},
        [SCRIPT_scout] = {lua_vetoes, lua_intake},
        [SCRIPT_claim] = {lua_scopes},
        [SCRIPT_sweep] = {lua_scopes},
    };
    for (size_t i = 0; i < LENGTH_OF(libraries); i++)
        buffer_append_text(source, libraries[i]);
    for (const char *const *extra = extras[script]; *extra; extra++)
        buffer_append_text(source, *extra);
    buffer_append_text(source, scripts[script]);
}
