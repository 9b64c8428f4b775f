#include "worker/packages/packages.h"

#include "common/base/alloc.h"
#include "common/log/log.h"
#include "worker/packages/installer.h"

static const struct installer *const installers[] = {&pip_installer, &npm_installer};

static const char *const common_variables[] = {
    "TMPDIR=" INSTALL_SCRATCH_DIR,
    /* An index on localhost is on the worker's, which only the proxy reaches. */
    "no_proxy=",
    "NO_PROXY=",
    NULL,
};

struct packages {
    struct recipe recipes[LENGTH_OF(installers)];
};

DEFINE_CLEANUP(struct packages *, packages_close)

static int write_recipe(const struct settings *settings, struct recipe *recipe, struct error *error)
{
    const struct installer *installer = recipe->installer;
    const char *index = *(char *const *)((const char *)settings + installer->setting_offset);
    recipe_add_words(&recipe->env, common_variables);
    if (installer->write_recipe(index, recipe, error) == 0)
        return 0;
    if (index && recipe->grant.hosts.count == 0)
        return error_wrap(error, "%s", installer->flag);

    /* Those files were not written for sandq, and most jobs can run without them. */
    log_warning("jobs cannot install with %s, since this machine's settings for it are unusable: %s",
                installer->name, error->message);
    recipe->is_broken = true;
    return 0;
}

int packages_open(const struct settings *settings, struct packages **packages, struct error *error)
{
    CLEANUP(packages_close_at) struct packages *made = NEW(struct packages);
    for (size_t i = 0; i < LENGTH_OF(installers); i++) {
        made->recipes[i] = (struct recipe){.installer = installers[i], .grant.kind = GRANT_INDEXES};
        if (settings->allow_install && write_recipe(settings, &made->recipes[i], error) < 0)
            return -error->number;
    }
    *packages = TAKE_PTR(made);
    return 0;
}

void packages_close(struct packages *packages)
{
    for (size_t i = 0; packages && i < LENGTH_OF(installers); i++)
        recipe_release(&packages->recipes[i]);
    free(packages);
}

const struct recipe *packages_find_recipe(const struct packages *packages, const char *installer)
{
    for (size_t i = 0; installer && i < LENGTH_OF(installers); i++)
        if (strcmp(installers[i]->name, installer) == 0)
            return &packages->recipes[i];
    return NULL;
}
