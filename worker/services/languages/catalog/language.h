/* One language: an entry of languages.json, or of the operator's file. See docs/reference/languages.md. */
#pragma once

#include "common/base/buffer.h"
#include "worker/guest/channel/messages.h"

#include <jansson.h>

/* What runs a context's cells. Zeroed where the language has none. */
struct interpreter {
    const json_t *run; /* its {source} is the driver */
    const char *driver_name;
    struct buffer driver;
};

/* All but `name`, `file` and `run` may be NULL. Commands and variables may hold placeholders. */
struct language {
    const char *name;
    const json_t *aliases;
    const char *installer; /* "pip", "npm", or NULL where it has no packages */
    const char *image;
    const char *host_path;

    const char *file;
    bool is_named_like_java;
    const char *driver_name;
    struct buffer driver;
    uint32_t startup; /* of `run`: 0, SUBPROCESS_STARTS_PYTHON or SUBPROCESS_STARTS_BASH */

    const json_t *compile, *compile_env;
    bool is_reusable;
    const json_t *run, *env, *search_path;
    const char *out_of_heap;
    json_t *crash_rules; /* owned; see crash_reports.h */
    bool needs_display;
    struct interpreter interpreter;

    const json_t *probes;
    const json_t *cache_build;
    const char *cache_from_version;
    bool caches_headers;
    const char *cache_driver_name; /* the {source} of `cache_build` */
    struct buffer cache_driver;
};
