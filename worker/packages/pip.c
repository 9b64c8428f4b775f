/* pip installs for the sandbox's user, into its home, which is writable whatever the root is. */
#include "worker/packages/installer.h"

#include "common/base/alloc.h"
#include "common/protocol/json_text.h"
#include "generated/public_indexes.h"
#include "worker/channel/launch.h"
#include "worker/packages/tool_config.h"

#define WHITE_SPACE " \t\n"

enum {
    HTTPS_PORT = 443,
};

static const char *const command[] = {
    "python3", "-m", "pip", "install", "--user", "--no-warn-script-location", "--progress-bar=off", NULL};

/* As variables, these also reach the pip that fetches what a build needs, and an old pip ignores new ones. */
static const char *const variables[] = {
    "PIP_BREAK_SYSTEM_PACKAGES=1", /* PEP 668 refuses even --user, to guard a system that is disposable here
                                    */
    "PIP_NO_CACHE_DIR=1",          "PIP_NO_INPUT=1", "PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_RETRIES=2", NULL,
};

/* In pip's order: a later file wins. */
static void read_files(const char *section, json_t *config)
{
    const char *named = getenv("PIP_CONFIG_FILE"), *own_dir = getenv("XDG_CONFIG_HOME");
    const char *shared_dirs = getenv("XDG_CONFIG_DIRS");
    if (named && strcmp(named, "/dev/null") == 0)
        return;
    AUTO_FREE char *dirs = alloc_string(shared_dirs && *shared_dirs ? shared_dirs : "/etc/xdg");
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));)
        tool_config_read(dir, "/pip/pip.conf", section, config);
    tool_config_read("/etc", "/pip.conf", section, config);
    if (!named || access(named, F_OK) < 0) {
        tool_config_read(getenv("HOME"), "/.pip/pip.conf", section, config);
        if (own_dir && *own_dir)
            tool_config_read(own_dir, "/pip/pip.conf", section, config);
        else
            tool_config_read(getenv("HOME"), "/.config/pip/pip.conf", section, config);
    }
    tool_config_read(getenv("VIRTUAL_ENV"), "/pip.conf", section, config);
    tool_config_read(named, "", section, config);
}

static void trust_host(struct recipe *recipe, const char *host)
{
    string_list_take(&recipe->command, alloc_printf("--trusted-host=%s", host));
}

static int add_index(struct recipe *recipe, const char *option, const char *url, struct error *error)
{
    static const struct host_pattern public_files = {.base = {PUBLIC_PIP_FILES_HOST, .port = HTTPS_PORT}};
    struct host_list *hosts = &recipe->grant.hosts;
    if (recipe_add_index(recipe, option, url, error) < 0)
        return -error->number;
    const struct destination index = hosts->items[hosts->count - 1].base;
    if (strcmp(index.host, PUBLIC_PIP_HOST) == 0)
        host_list_add(hosts, &public_files);

    /* pip ignores a plain HTTP index unless it is told twice. */
    if (strncasecmp(url, "http:", strlen("http:")) == 0) {
        AUTO_FREE char *host = alloc_printf(strchr(index.host, ':') ? "[%s]" : "%s", index.host);
        trust_host(recipe, host);
    }
    return 0;
}

static char *copy_of_list(const json_t *config, const char *key)
{
    const char *list = tool_config_get(config, key);
    return alloc_string(list ? list : "");
}

static int add_configured_indexes(struct recipe *recipe, const json_t *config, struct error *error)
{
    const char *index = tool_config_get(config, "index-url");
    if (!index && !*PUBLIC_PIP_INDEX)
        return error_set(error, ENOENT,
                         "they name no index, and sandq was built without pip; give --pip-index");
    if (add_index(recipe, "--index-url", index ? index : PUBLIC_PIP_INDEX, error) < 0)
        return error_wrap(error, "index-url");
    AUTO_FREE char *extras = copy_of_list(config, "extra-index-url");
    for (char *rest = extras, *extra; (extra = strsep(&rest, WHITE_SPACE));)
        if (*extra && add_index(recipe, "--extra-index-url", extra, error) < 0)
            return error_wrap(error, "extra-index-url");
    return 0;
}

static int add_trust(struct recipe *recipe, const json_t *config, struct error *error)
{
    AUTO_FREE char *hosts = copy_of_list(config, "trusted-host");
    for (char *rest = hosts, *host; (host = strsep(&rest, WHITE_SPACE));)
        if (*host)
            trust_host(recipe, host);

    const char *const bundles[] = {tool_config_get(config, "cert"), getenv("REQUESTS_CA_BUNDLE"),
                                   getenv("CURL_CA_BUNDLE")};
    for (size_t i = 0; i < LENGTH_OF(bundles) && recipe->certificates.size == 0; i++)
        if (bundles[i] && *bundles[i] && certificates_read(&recipe->certificates, bundles[i], error) < 0)
            return error_wrap(error, "its certificates");
    if (recipe->certificates.size == 0)
        recipe_add_usual_certificates(recipe);
    if (recipe->certificates.size > 0) {
        string_list_add(&recipe->env, "PIP_CERT=" INSTALL_CERTIFICATES);
        string_list_add(&recipe->env, "REQUESTS_CA_BUNDLE=" INSTALL_CERTIFICATES);
    }
    return 0;
}

static int write_recipe(const char *index, struct recipe *recipe, struct error *error)
{
    AUTO_JSON json_t *config = alloc_checked(json_object());
    read_files("global", config);
    read_files("install", config);
    tool_config_add_variables("PIP_", config);

    recipe_add_words(&recipe->command, command);
    recipe_add_words(&recipe->env, variables);
    const char *timeout = tool_config_get(config, "default-timeout");
    if (timeout || (timeout = tool_config_get(config, "timeout")))
        string_list_take(&recipe->env, alloc_printf("PIP_TIMEOUT=%s", timeout));

    int result = index ? add_index(recipe, "--index-url", index, error)
                       : add_configured_indexes(recipe, config, error);
    return result < 0 ? result : add_trust(recipe, config, error);
}

const struct installer pip_installer = {
    .name = "pip",
    .flag = "--pip-index",
    .setting_offset = offsetof(struct settings, pip_index),
    .program_dir = SANDBOX_HOME "/.local/bin",
    .missing = ": No module named pip\n",
    .write_recipe = write_recipe,
};
