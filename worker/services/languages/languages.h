/* The languages that `run` knows: their entries, their images, their caches, and which of them can run. */
#pragma once

#include "common/base/buffer.h"
#include "common/loop/loop.h"
#include "common/protocol/problem.h"
#include "worker/runtime/driver/spec.h"
#include "worker/runtime/runtime.h"
#include "worker/services/languages/catalog/language.h"

struct languages;
struct compile_cache;

int languages_open(struct event_base *base, const struct settings *settings, struct runtime *runtime,
                   struct languages **languages, struct error *error);

/* Call it before the runtime is closed. Accepts NULL. */
void languages_close(struct languages *languages);

/* Starts probing every language, unless that has begun. Returns whether it has ended; callers poll this. */
bool languages_probe(struct languages *languages);

/* Finds a language by any of its names, in any case. NULL, with the problem, if it is unknown. */
const struct language *languages_find(const struct languages *languages, const char *name,
                                      struct problem *problem);

/* Whether the result of languages_image_for() is known. If not, this starts the probes: call it again. */
bool languages_knows_image(struct languages *languages, const struct language *language);

/* The image of a sandbox that is created for the language, or NULL for the runtime's default. */
const char *languages_image_for(const struct languages *languages, const struct language *language);

/* The mount of toolchain caches that `language` needs in that image, or NULL. A NULL language means any. */
const struct mount_spec *languages_cache_mount(struct languages *languages, const struct language *language,
                                               const char *image);

/*
 * Starts building the language's toolchain cache, if it has one in that image. False until the build has
 * ended or failed: call it again. A cache of headers depends on `code`, and is not used if that is absent.
 */
bool languages_prepare_cache(struct languages *languages, const struct language *language, const char *image,
                             struct slice code);

/* The toolchain cache's folder in a sandbox, or NULL. */
const char *languages_cache_dir(const struct languages *languages, const struct language *language,
                                const char *image, struct slice code);

/* The version of the language's toolchain, or NULL while that is not known. */
const char *languages_version(const struct languages *languages, const struct language *language);

/* The crash rules for a command, which may be a program in any language. */
const json_t *languages_command_crash_rules(const struct languages *languages);

struct compile_cache *languages_compile_cache(struct languages *languages);

/* Appends the words of common/protocol/needs.h. */
void languages_add_offers(const struct languages *languages, struct buffer *words);

/* The languages that can run, as cluster.status lists them. */
json_t *languages_describe(const struct languages *languages);
