/* npm uses the sandbox's home as its project. The package.json there keeps earlier packages installed. */
#include "worker/services/packages/installer.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "generated/public_indexes.h"
#include "worker/guest/channel/launch.h"
#include "worker/services/mirror/certificates.h"
#include "worker/services/mirror/format.h"
#include "worker/services/network/local_server.h"
#include "worker/services/tool_config/tool_config.h"

#define DRIVER INSTALL_SCRATCH_DIR "/npm_install.cjs"
#define SCOPE_SUFFIX ":registry"

extern const char npm_install_driver[];

static const struct driver_file files[] = {{DRIVER, npm_install_driver}, {0}};

static const char *const command[] = {
    "node",
    (DRIVER),
    "npm",
    "install",
    ("--prefix=" SANDBOX_HOME),
    ("--cache=" INSTALL_SCRATCH_DIR "/cache"),
    ("--registry=" LOCAL_SERVER_URL "/"),
    "--omit-lockfile-registry-resolved", /* the mirror's address would be of no use anywhere else */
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
    tool_config_read(own ?: getenv("HOME"), own ? "" : "/.npmrc", "", config);
    json_object_update(config, variables);
}

/* Replaces each ${NAME} with the worker's variable, as npm does. */
static char *expand(const char *text)
{
    AUTO_BUFFER struct buffer whole = {0};
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));
         text = end + 1) {
        AUTO_FREE char *name = alloc_copy(start + 2, (size_t)(end - start) - 2);
        const char *value = getenv(name);
        buffer_printf(&whole, "%.*s%s", (int)(start - text), text, value ?: "");
    }
    return alloc_printf("%s%s", buffer_slice(&whole).data, text);
}

static int add_registry(struct index_list *indexes, const char *key, const char *value, struct error *error)
{
    AUTO_FREE char *scope = alloc_copy(key, key[0] == '@' ? strcspn(key, ":") : 0);
    AUTO_FREE char *url = expand(value);
    return index_list_add(indexes, &npm_format, scope, url, false, error) ? 0 : error_wrap(error, "%s", key);
}

static int add_configured_registries(struct index_list *indexes, json_t *config, struct error *error)
{
    const char *key, *registry = tool_config_get(config, "registry");
    json_t *value;
    json_object_foreach (config, key, value)
        if (key[0] == '@' && strcmp(strchrnul(key, ':'), SCOPE_SUFFIX) == 0 &&
            add_registry(indexes, key, json_string_value(value), error) < 0)
            return -error->number;
    if (!registry && !*PUBLIC_NPM_REGISTRY)
        return error_set(error, ENOENT,
                         "they name no registry, and sandq was built without npm; give --npm-registry");
    return add_registry(indexes, "registry", registry ?: PUBLIC_NPM_REGISTRY, error);
}

static int add_named_registry(struct index_list *indexes, const struct settings *settings,
                              struct error *error)
{
    struct package_index *index =
        index_list_add(indexes, &npm_format, "", settings->npm_registry, true, error);
    if (!index)
        return -error->number;
    if (settings->npm_token) {
        free(index->authorization);
        index->authorization = alloc_printf("Bearer %s", settings->npm_token);
    }
    return 0;
}

static int add_trust(struct package_index *index, const json_t *config, struct error *error)
{
    const char *strict = tool_config_get(config, "strict-ssl");
    index->is_unverified = strict && strcmp(strict, "false") == 0;

    /* npm's own settings replace the certificates that Node has, and Node's variable adds to them. */
    const char *file = tool_config_get(config, "cafile"), *text = tool_config_get(config, "ca");
    AUTO_FREE char *path = file ? expand(file) : NULL;
    if (path && certificates_read(&index->certificates, path, error) < 0)
        return error_wrap(error, "cafile");
    if (!path && text)
        certificates_append(&index->certificates, text);

    struct error ignored; /* as Node does */
    const char *extra = getenv("NODE_EXTRA_CA_CERTS");
    if (index->certificates.size == 0 && extra &&
        certificates_read(&index->certificates, extra, &ignored) == 0)
        certificates_add_system(&index->certificates);
    return 0;
}

static int configure(const struct settings *settings, struct tool_setup *setup, struct index_list *indexes,
                     struct error *error)
{
    AUTO_JSON json_t *config = alloc_checked(json_object());
    read_config(config);
    tool_setup_add(&setup->command, command);
    size_t first = indexes->count;
    int result = settings->npm_registry ? add_named_registry(indexes, settings, error)
                                        : add_configured_registries(indexes, config, error);
    for (size_t i = first; result == 0 && i < indexes->count; i++)
        result = add_trust(&indexes->items[i], config, error);
    return result;
}

const struct installer npm_installer = {
    .name = "npm",
    .flag = "--npm-registry",
    .setting_offset = offsetof(struct settings, npm_registry),
    .program_dir = SANDBOX_HOME "/node_modules/.bin",
    /* npm writes these three files in place, so each is saved as a copy. */
    .saved_paths = "node_modules node_modules/.package-lock.json package.json package-lock.json",
    .files = files,
    .configure = configure,
};
