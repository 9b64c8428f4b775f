#include "worker/services/packages/packages.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "worker/services/mirror/mirror.h"
#include "worker/services/packages/installer.h"

static const struct installer *const installers[] = {&pip_installer, &npm_installer};

struct packages {
    struct tool_setup setups[LENGTH_OF(installers)];
    struct mirror mirror;
};

DEFINE_CLEANUP(struct packages *, packages_close)

static int configure(const struct settings *settings, struct tool_setup *setup, struct index_list *indexes,
                     struct error *error)
{
    const struct installer *installer = setup->installer;
    const char *flag_value = *(char *const *)((const char *)settings + installer->setting_offset);
    size_t count_before = indexes->count;
    string_list_add(&setup->env, "TMPDIR=" INSTALL_SCRATCH_DIR);
    if (installer->configure(settings, setup, indexes, error) == 0)
        return 0;
    if (flag_value && indexes->count == count_before)
        return error_wrap(error, "%s", installer->flag);

    /* The tool's own settings were not written for sandq, and most jobs do not need them. */
    log_warning("jobs cannot install with %s, since this machine's settings for it are unusable: %s",
                installer->name, error->message);
    index_list_shorten(indexes, count_before);
    setup->is_broken = true;
    return 0;
}

int packages_open(struct event_base *base, const struct settings *settings, struct network *network,
                  struct packages **packages, struct error *error)
{
    if (settings->npm_token && !settings->npm_registry)
        return error_set(error, EINVAL, "--npm-token needs --npm-registry, to say which host gets it");
    if (http_has_control_character(slice_of(settings->npm_token)))
        return error_set(error, EINVAL, "--npm-token must be one line of text");

    CLEANUP(packages_close_at) struct packages *made = NEW(struct packages);
    CLEANUP(index_list_release) struct index_list indexes = {0};
    for (size_t i = 0; i < LENGTH_OF(installers); i++) {
        made->setups[i].installer = installers[i];
        if (settings->allow_install && configure(settings, &made->setups[i], &indexes, error) < 0)
            return -error->number;
    }
    if (mirror_open(&made->mirror, base, settings, network, &indexes, error) < 0)
        return -error->number;
    *packages = TAKE_PTR(made);
    return 0;
}

void packages_close(struct packages *packages)
{
    if (!packages)
        return;
    for (size_t i = 0; i < LENGTH_OF(installers); i++)
        tool_setup_release(&packages->setups[i]);
    mirror_close(&packages->mirror);
    free(packages);
}

struct mirror *packages_mirror(struct packages *packages)
{
    return &packages->mirror;
}

const struct tool_setup *packages_find_setup(const struct packages *packages, const char *installer)
{
    for (size_t i = 0; installer && i < LENGTH_OF(installers); i++)
        if (strcmp(installers[i]->name, installer) == 0)
            return &packages->setups[i];
    return NULL;
}
