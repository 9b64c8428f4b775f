/* The languages that `run` knows: their entries, their images, their caches, and which of them can run. */
#pragma once

#include "common/base/buffer.h"
#include "common/loop/loop.h"
#include "common/protocol/problem.h"
#include "worker/runtime/driver/spec.h"
#include "worker/runtime/runtime.h"
#include "worker/services/languages/catalog/language.h"

struct languages;
struct program_cache;

int languages_open(struct event_base *base, const struct settings *settings, struct runtime *runtime,
                   struct languages **languages, struct error *error);

/* Before the runtime is closed. Accepts NULL. */
void languages_close(struct languages *languages);

/*
 * Starts finding out which languages can run, and their versions, unless that has begun. Returns whether it
 * has ended. It is cheap to ask again, which is how callers wait.
 */
bool languages_probe(struct languages *languages);

/* By any of its names, in any case. NULL, with the problem, if it is unknown. */
const struct language *languages_find(const struct languages *languages, const char *name,
                                      struct problem *problem);

/* Whether languages_image_for() has its answer. If not, this starts finding it out: ask again. */
bool languages_knows_image(struct languages *languages, const struct language *language);

/* The image of a sandbox that is created for it, or NULL for the runtime's default. */
const char *languages_image_for(const struct languages *languages, const struct language *language);

/* What a sandbox of that image should have mounted for `language`, or for any if that is NULL. May be NULL.
 */
const struct mount_spec *languages_cache_mount(struct languages *languages, const struct language *language,
                                               const char *image);

/*
 * Starts to build the language's cache, if it has one in that image and nobody has. False until that has
 * ended, well or badly: ask again. A cache of headers depends on `code`, and is not used if that is absent.
 */
bool languages_prepare_cache(struct languages *languages, const struct language *language, const char *image,
                             struct slice code);

/* Where that cache is in a sandbox, or NULL. */
const char *languages_cache_dir(const struct languages *languages, const struct language *language,
                                const char *image, struct slice code);

/* Its toolchain's, or NULL while that is not known. */
const char *languages_version(const struct languages *languages, const struct language *language);

/* For a command, which may be a program in any language. See crash_reports.h. */
const json_t *languages_command_crash_rules(const struct languages *languages);

struct program_cache *languages_programs(struct languages *languages);

/* Appends the words of common/protocol/needs.h. */
void languages_add_offers(const struct languages *languages, struct buffer *words);

/* Those that can run, as cluster.status lists them. */
json_t *languages_describe(const struct languages *languages);
