/* A tool that installs packages. A language names one as its `installer`. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/config/settings.h"
#include "worker/services/mirror/index.h"

/* During an install, this folder of the sandbox holds the driver, the tool's cache and temporary files. */
#define INSTALL_SCRATCH_DIR "/tmp/.sandq-install"

/* How this worker runs one installer. Sandboxes see this, so it holds no secret. */
struct tool_setup {
    const struct installer *installer;
    struct string_list command; /* "--" and the packages follow */
    struct string_list env;
    bool is_broken; /* the machine's settings for the tool are unusable, as the log says */
};

struct driver_file {
    const char *path;
    const char *text;
};

struct installer {
    const char *name;
    const char *flag;        /* the setting that names its index */
    size_t setting_offset;   /* of the flag, in struct settings */
    const char *program_dir; /* where its packages' programs go */
    const char *saved_paths; /* what a failed install puts back: below the home folder, with spaces between */
    const char *missing; /* NULL, or how standard error ends if the program is there but the tool is not */
    const struct driver_file *files; /* what its command needs; the last has a NULL path */

    /* Fills in `setup`, and adds the flag's index, or else those that the machine's own tool uses. */
    int (*configure)(const struct settings *settings, struct tool_setup *setup, struct index_list *indexes,
                     struct error *error);
};

extern const struct installer pip_installer, npm_installer;

static inline void tool_setup_release(struct tool_setup *setup)
{
    string_list_release(&setup->command);
    string_list_release(&setup->env);
}

static inline void tool_setup_add(struct string_list *list, const char *const *words)
{
    for (; *words; words++)
        string_list_add(list, *words);
}
