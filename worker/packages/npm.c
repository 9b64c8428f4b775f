/* npm takes the sandbox's home for a project. Its package.json is what keeps earlier packages from pruning.
 */
#include "worker/packages/installer.h"

#include "common/base/alloc.h"
#include "common/protocol/json_text.h"
#include "generated/public_indexes.h"
#include "worker/channel/launch.h"
#include "worker/packages/tool_config.h"

#define SCOPE_SUFFIX ":registry"

static const char *const command[] = {
    "npm",
    "install",
    ("--prefix=" SANDBOX_HOME),
    ("--cache=" INSTALL_SCRATCH_DIR "/cache"),
    "--logs-max=0",
    "--no-audit",
    "--no-fund",
    "--no-update-notifier",
    "--fetch-retry-mintimeout=1000", /* its own pauses add up to more than a minute */
    "--fetch-retry-maxtimeout=5000",
    NULL,
};

static void read_config(json_t *config)
{
    AUTO_JSON json_t *variables = alloc_checked(json_object());
    tool_config_add_variables("npm_config_", variables);

    /* The global file is below npm's prefix, which depends on who packaged it. */
    static const char *const prefixes[] = {"/usr/local", "/usr", ""};
    const char *global = tool_config_get(variables, "globalconfig");
    const char *own = tool_config_get(variables, "userconfig");
    for (size_t i = 0; !global && i < LENGTH_OF(prefixes); i++)
        tool_config_read(prefixes[i], "/etc/npmrc", "", config);
    tool_config_read(global, "", "", config);
    tool_config_read(own ? own : getenv("HOME"), own ? "" : "/.npmrc", "", config);
    json_object_update(config, variables);
}

/* With the worker's variables for each ${NAME}, as npm reads it. */
static char *expand(const char *text)
{
    AUTO_BUFFER struct buffer whole = {0};
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));
         text = end + 1) {
        AUTO_FREE char *name = alloc_copy(start + 2, (size_t)(end - start) - 2);
        const char *value = getenv(name);
        buffer_printf(&whole, "%.*s%s", (int)(start - text), text, value ? value : "");
    }
    return alloc_printf("%s%s", buffer_slice(&whole).data, text);
}

static int add_registry(struct recipe *recipe, const char *key, const char *value, struct error *error)
{
    AUTO_FREE char *option = alloc_printf("--%s", key);
    AUTO_FREE char *url = expand(value);
    return recipe_add_index(recipe, option, url, error) < 0 ? error_wrap(error, "%s", key) : 0;
}

static int add_configured_registries(struct recipe *recipe, json_t *config, struct error *error)
{
    const char *key, *registry = tool_config_get(config, "registry");
    json_t *value;
    json_object_foreach (config, key, value)
        if (key[0] == '@' && strcmp(strchrnul(key, ':'), SCOPE_SUFFIX) == 0 &&
            add_registry(recipe, key, json_string_value(value), error) < 0)
            return -error->number;
    if (!registry && !*PUBLIC_NPM_REGISTRY)
        return error_set(error, ENOENT,
                         "they name no registry, and sandq was built without npm; give --npm-registry");
    return add_registry(recipe, "registry", registry ? registry : PUBLIC_NPM_REGISTRY, error);
}

static int add_trust(struct recipe *recipe, const json_t *config, struct error *error)
{
    const char *strict = tool_config_get(config, "strict-ssl");
    if (strict && strcmp(strict, "false") == 0)
        string_list_add(&recipe->command, "--strict-ssl=false");

    /* npm's own settings replace the certificates that Node has, and Node's variable adds to them. */
    const char *file = tool_config_get(config, "cafile"), *text = tool_config_get(config, "ca");
    AUTO_FREE char *path = file ? expand(file) : NULL;
    if (path && certificates_read(&recipe->certificates, path, error) < 0)
        return error_wrap(error, "cafile");
    if (!path && text)
        certificates_append(&recipe->certificates, text);
    if (recipe->certificates.size > 0) {
        string_list_add(&recipe->command, "--cafile=" INSTALL_CERTIFICATES);
        return 0;
    }

    struct error ignored; /* as Node does */
    const char *extra = getenv("NODE_EXTRA_CA_CERTS");
    if (extra)
        certificates_read(&recipe->certificates, extra, &ignored);
    recipe_add_usual_certificates(recipe);
    string_list_add(&recipe->env, "NODE_EXTRA_CA_CERTS=" INSTALL_CERTIFICATES);
    return 0;
}

static int write_recipe(const char *index, struct recipe *recipe, struct error *error)
{
    AUTO_JSON json_t *config = alloc_checked(json_object());
    read_config(config);
    recipe_add_words(&recipe->command, command);
    int result = index ? recipe_add_index(recipe, "--registry", index, error)
                       : add_configured_registries(recipe, config, error);
    return result < 0 ? result : add_trust(recipe, config, error);
}

const struct installer npm_installer = {
    .name = "npm",
    .flag = "--npm-registry",
    .setting_offset = offsetof(struct settings, npm_registry),
    .program_dir = SANDBOX_HOME "/node_modules/.bin",
    .write_recipe = write_recipe,
};
