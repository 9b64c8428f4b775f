/* pip installs for the sandbox's user, into its home, which is writable whatever the root is. */
#include "worker/services/packages/installer.h"

#include "common/alloc/alloc.h"
#include "common/base/variable.h"
#include "common/json/text.h"
#include "generated/public_indexes.h"
#include "worker/guest/channel/launch.h"
#include "worker/services/mirror/certificates.h"
#include "worker/services/mirror/format.h"
#include "worker/services/network/local_server.h"
#include "worker/services/tool_config/tool_config.h"

#define DRIVER INSTALL_SCRATCH_DIR "/pip_install.py"
#define WHITE_SPACE " \t\n"

enum {
    HTTPS_PORT = 443,
};

extern const char pip_install_driver[], pip_environment_driver[], pip_probe_driver[];

static const struct driver_file files[] = {
    {DRIVER, pip_install_driver},
    {INSTALL_SCRATCH_DIR "/python_environment.py", pip_environment_driver},
    {INSTALL_SCRATCH_DIR "/import_probe.py", pip_probe_driver},
    {0},
};

/* With -E and -S, nothing that is installed can break the driver itself. */
static const char *const command[] = {"python3",
                                      "-E",
                                      "-S",
                                      "-B",
                                      (DRIVER),
                                      "python3",
                                      "-m",
                                      "pip",
                                      "install",
                                      "--user",
                                      "--no-warn-script-location",
                                      "--progress-bar=off",
                                      NULL};

/* As variables, these also reach the pip that fetches what a build needs, and an old pip ignores new ones. */
static const char *const variables[] = {
    /* PEP 668 refuses even --user, to guard a system that is disposable here. */
    "PIP_BREAK_SYSTEM_PACKAGES=1",     "PIP_NO_CACHE_DIR=1", "PIP_NO_INPUT=1",
    "PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_RETRIES=2",      NULL};

/* Reads the files in pip's order, so a later file wins. */
static void read_files(const char *section, json_t *config)
{
    const char *named = getenv("PIP_CONFIG_FILE"), *own_dir = variable_value("XDG_CONFIG_HOME");
    if (named && strcmp(named, "/dev/null") == 0)
        return;
    AUTO_FREE char *dirs = alloc_string(variable_value("XDG_CONFIG_DIRS") ?: "/etc/xdg");
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));)
        tool_config_read(dir, "/pip/pip.conf", section, config);
    tool_config_read("/etc", "/pip.conf", section, config);
    if (!named || access(named, F_OK) < 0) {
        tool_config_read(getenv("HOME"), "/.pip/pip.conf", section, config);
        if (own_dir)
            tool_config_read(own_dir, "/pip/pip.conf", section, config);
        else
            tool_config_read(getenv("HOME"), "/.config/pip/pip.conf", section, config);
    }
    tool_config_read(getenv("VIRTUAL_ENV"), "/pip.conf", section, config);
    tool_config_read(named, "", section, config);
}

static struct package_index *add_index(struct index_list *indexes, size_t number, const char *url,
                                       bool keeps_login, struct error *error)
{
    AUTO_FREE char *name = alloc_printf("%zu", number);
    return index_list_add(indexes, &pip_format, name, url, keeps_login, error);
}

static char *copy_of_list(const json_t *config, const char *key)
{
    return alloc_string(tool_config_get(config, key) ?: "");
}

static int add_configured_indexes(struct index_list *indexes, const json_t *config, struct error *error)
{
    const char *index = tool_config_get(config, "index-url");
    if (!index && !*PUBLIC_PIP_INDEX)
        return error_set(error, ENOENT,
                         "they name no index, and sandq was built without pip; give --pip-index");
    size_t number = 0;
    if (!add_index(indexes, number++, index ?: PUBLIC_PIP_INDEX, false, error))
        return error_wrap(error, "index-url");
    AUTO_FREE char *extras = copy_of_list(config, "extra-index-url");
    for (char *rest = extras, *extra; (extra = strsep(&rest, WHITE_SPACE));)
        if (*extra && !add_index(indexes, number++, extra, false, error))
            return error_wrap(error, "extra-index-url");
    return 0;
}

static int add_trust(struct package_index *index, const json_t *config, struct error *error)
{
    AUTO_FREE char *hosts = copy_of_list(config, "trusted-host");
    struct host_pattern pattern;
    for (char *rest = hosts, *host; (host = strsep(&rest, WHITE_SPACE "\r"));)
        if (host_pattern_parse(slice_of(host), &pattern))
            host_list_add(&index->unverified_hosts, &pattern);
    const char *const bundles[] = {tool_config_get(config, "cert"), getenv("REQUESTS_CA_BUNDLE"),
                                   getenv("CURL_CA_BUNDLE")};
    for (size_t i = 0; i < LENGTH_OF(bundles) && index->certificates.size == 0; i++)
        if (bundles[i] && *bundles[i] && certificates_read(&index->certificates, bundles[i], error) < 0)
            return error_wrap(error, "its certificates");
    return 0;
}

/* An operator who uses the public index has chosen the host of its files too. */
static void add_public_files_host(struct package_index *indexes, size_t count)
{
    bool uses_public = false;
    for (size_t i = 0; i < count; i++)
        uses_public |= strcmp(indexes[i].host.host, PUBLIC_PIP_HOST) == 0;
    for (size_t i = 0; uses_public && i < count; i++)
        indexes[i].files_host = (struct destination){PUBLIC_PIP_FILES_HOST, .port = HTTPS_PORT};
}

static void point_at_mirror(struct tool_setup *setup, const struct package_index *indexes, size_t count)
{
    AUTO_BUFFER struct buffer extras = {0};
    for (size_t i = 1; i < count; i++)
        buffer_printf(&extras, "%s" LOCAL_SERVER_URL "%s%s/", i > 1 ? " " : "", pip_format.prefix,
                      indexes[i].name);
    string_list_take(&setup->env, alloc_printf("PIP_INDEX_URL=" LOCAL_SERVER_URL "%s%s/", pip_format.prefix,
                                               indexes[0].name));
    string_list_take(&setup->env, alloc_printf("PIP_EXTRA_INDEX_URL=%s", buffer_slice(&extras).data));
}

static int configure(const struct settings *settings, struct tool_setup *setup, struct index_list *indexes,
                     struct error *error)
{
    AUTO_JSON json_t *config = alloc_checked(json_object());
    read_files("global", config);
    read_files("install", config);
    tool_config_add_variables("PIP_", config);

    tool_setup_add(&setup->command, command);
    tool_setup_add(&setup->env, variables);
    const char *timeout = tool_config_get(config, "default-timeout") ?: tool_config_get(config, "timeout");
    if (timeout)
        string_list_take(&setup->env, alloc_printf("PIP_TIMEOUT=%s", timeout));

    size_t first = indexes->count;
    if (settings->pip_index ? !add_index(indexes, 0, settings->pip_index, true, error)
                            : add_configured_indexes(indexes, config, error) < 0)
        return -error->number;
    for (size_t i = first; i < indexes->count; i++)
        if (add_trust(&indexes->items[i], config, error) < 0)
            return -error->number;
    add_public_files_host(&indexes->items[first], indexes->count - first);
    point_at_mirror(setup, &indexes->items[first], indexes->count - first);
    return 0;
}

const struct installer pip_installer = {
    .name = "pip",
    .flag = "--pip-index",
    .setting_offset = offsetof(struct settings, pip_index),
    .program_dir = SANDBOX_HOME "/.local/bin",
    .saved_paths = ".local/lib .local/lib64 .local/include .local/bin",
    .files = files,
    .missing = ": No module named pip\n",
    .configure = configure,
};
