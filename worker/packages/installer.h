/* A tool that installs packages. A language names one as its `installer`. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/string_list.h"
#include "worker/network/rules.h"

/* In the sandbox, and only during an install: the tool's cache and temporary files. */
#define INSTALL_SCRATCH_DIR "/tmp/.sandq-install"
#define INSTALL_CERTIFICATES INSTALL_SCRATCH_DIR "/certificates.pem"

/* How this worker runs one tool. It is shown to sandboxes, so it holds no secret. */
struct recipe {
    const struct installer *installer;
    struct string_list command; /* "--" and the packages follow */
    struct string_list env;
    struct buffer certificates; /* become INSTALL_CERTIFICATES */
    struct grant grant;
    bool is_broken; /* the worker's own configuration of the tool is, and the log says how */
};

struct installer {
    const char *name;
    const char *flag;        /* the setting that names its index */
    size_t setting_offset;   /* of that, in struct settings */
    const char *program_dir; /* where its packages' programs go */
    const char *missing; /* NULL, or how standard error ends if the program is there but the tool is not */

    /* `index` is that setting, or NULL for whatever the worker's own tool is set up for. */
    int (*write_recipe)(const char *index, struct recipe *recipe, struct error *error);
};

extern const struct installer pip_installer, npm_installer;

void recipe_release(struct recipe *recipe);

void recipe_add_words(struct string_list *list, const char *const *words);

/*
 * Lets installs reach the host of an http(s) URL, and adds `option`=URL to the command, without the URL's
 * user, password and query. The host is then the last of the grant's. The error never quotes the URL.
 */
int recipe_add_index(struct recipe *recipe, const char *option, const char *url, struct error *error);

/* Adds those of SSL_CERT_FILE and of the system, where there are any. */
void recipe_add_usual_certificates(struct recipe *recipe);
