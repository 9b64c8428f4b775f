/* A tool that installs packages. A language names one as its `installer`. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/config/settings.h"
#include "worker/services/mirror/index.h"

/* In the sandbox, and only during an install: the driver's files, and the tool's cache and temporary files.
 */
#define INSTALL_SCRATCH_DIR "/tmp/.sandq-install"

/* How this worker runs one tool. It is shown to sandboxes, so it holds no secret. */
struct recipe {
    const struct installer *installer;
    struct string_list command; /* "--" and the packages follow */
    struct string_list env;
    bool is_broken; /* the worker's own configuration of the tool is, and the log says how */
};

struct driver_file {
    const char *path;
    const char *text;
};

struct installer {
    const char *name;
    const char *flag;        /* the setting that names its index */
    size_t setting_offset;   /* of that, in struct settings */
    const char *program_dir; /* where its packages' programs go */
    const char *saved_paths; /* what a failed install puts back: below the home folder, with spaces between */
    const char *missing; /* NULL, or how standard error ends if the program is there but the tool is not */
    const struct driver_file *files; /* what its command needs; the last has a NULL path */

    /* Adds the tool's indexes: that of its flag, or else those that the worker's own tool is set up for. */
    int (*write_recipe)(const struct settings *settings, struct recipe *recipe, struct index_list *indexes,
                        struct error *error);
};

extern const struct installer pip_installer, npm_installer;

static inline void recipe_release(struct recipe *recipe)
{
    string_list_release(&recipe->command);
    string_list_release(&recipe->env);
}

static inline void recipe_add_words(struct string_list *list, const char *const *words)
{
    for (; *words; words++)
        string_list_add(list, *words);
}
