/*
 * The languages that `run` knows. Each is one entry of languages.json:
 *
 *   aliases      other names for it
 *   file         the name of the file that holds the job's code
 *   run          the command; {source} stands for that file's path, and the job's args follow
 *   search_path  variables that list folders, each with a folder to put first
 */
#pragma once

#include "common/protocol/problem.h"
#include "worker/runtime/runtime.h"

struct language {
    const char *name;
    const char *file;
    const json_t *aliases;
    const json_t *run;
    const json_t *search_path;
    bool available; /* the image has its program */
};

struct languages {
    json_t *document;
    struct language *items;
    size_t count;
};

int languages_load(struct languages *languages, const struct runtime *runtime, struct error *error);
void languages_release(struct languages *languages);

/* By any of its names, in any case. NULL, with the problem, if it is unknown or cannot run here. */
const struct language *languages_find(const struct languages *languages, const char *name,
                                      struct problem *problem);
