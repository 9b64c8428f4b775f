/*
 * The languages that `run` knows. Each is one entry of languages.json:
 *
 *   aliases      other names for it
 *   file         the name of the file that holds the job's code
 *   run          the command; {source} stands for that file's path, and the job's args follow
 *   search_path  variables that list folders, each with a folder to put first
 */
#pragma once

#include "common/base/buffer.h"
#include "common/loop/loop.h"
#include "common/protocol/problem.h"
#include "worker/runtime/runtime.h"
#include "worker/runtime/spec.h"

struct language {
    const char *name;
    const char *installer; /* "pip", "npm", or NULL where it has no packages */
    const char *file;
    const json_t *aliases;
    const json_t *run;
    const json_t *search_path;
    bool available; /* the image has its program */
};

struct languages;

int languages_open(struct event_base *base, const struct settings *settings, struct runtime *runtime,
                   struct languages **languages, struct error *error);

/* Before the runtime is closed. Accepts NULL. */
void languages_close(struct languages *languages);

/*
 * Starts finding out which languages can run, and their versions, unless that has begun. Returns whether it
 * has ended. It is cheap to ask again, which is how callers wait.
 */
bool languages_survey(struct languages *languages);

/* By any of its names, in any case. NULL, with the problem, if it is unknown. */
const struct language *languages_find(const struct languages *languages, const char *name,
                                      struct problem *problem);

/* The image of a sandbox that is created for it, or NULL for the runtime's default. */
const char *languages_image_for(const struct languages *languages, const struct language *language);

/* What a sandbox of that image should have mounted for `language`, or for any if that is NULL. May be NULL.
 */
const struct mount_spec *languages_cache_mount(struct languages *languages, const struct language *language,
                                               const char *image);

/* Appends the words of common/protocol/needs.h. */
void languages_add_offers(const struct languages *languages, struct buffer *words);

/* Those that can run, as cluster.status lists them. */
json_t *languages_describe(const struct languages *languages);
