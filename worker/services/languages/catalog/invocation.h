/*
 * Turns one of a language's commands into the arguments and the variables of a program, by filling in its
 * {placeholders}. "{{" is a plain brace.
 */
#pragma once

#include "common/alloc/string_list.h"
#include "common/protocol/limits.h"
#include "worker/guest/channel/launch.h"
#include "worker/services/languages/catalog/language.h"

/* This folder is emptied before each job that has a compile or a driver. */
#define LANGUAGE_BUILD_DIR SANDBOX_HOME "/.sandq"

struct invocation_request {
    const struct language *language;
    const json_t *words;
    bool is_compile, has_cases;
    uint32_t startup; /* the language's, or 0 */
    const char *file; /* NULL, or the name of {source} in place of the language's */
    const char *image;
    const char *const *image_env; /* its NAME=value; may be NULL */
    const struct limits *limits;
    struct slice code;       /* may be absent */
    const json_t *variables; /* the job's, which win over the language's; may be NULL */
    const char *cache_dir;   /* may be NULL */
};

struct invocation {
    struct string_list argv, env;
    char *file; /* the name that the code must have */
};

#define AUTO_INVOCATION CLEANUP(invocation_release)

struct invocation invocation_make(const struct invocation_request *request);
void invocation_release(struct invocation *invocation);

/* The first word in braces that is not a placeholder, with its braces, or else an absent slice. */
struct slice placeholders_find_unknown(const char *text);

/* The native image that is the machine's own /usr. */
#define HOST_IMAGE "host"

bool image_is_host(const char *image);
