#include "worker/services/tool_config/tool_config.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"

#include <ctype.h>
#include <strings.h>

enum {
    MAX_FILE_BYTES = 4 << 20,
};

static char *trim(char *text)
{
    size_t size = strlen(text);
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        text[--size] = '\0';
    return text + strspn(text, " \t");
}

/* The name of an npm scope is not a word of the tool's, and keeps its underscores. */
static char *normalise(char *key)
{
    for (char *at = key; *at; at++)
        *at = (char)(*at == '_' && key[0] != '@' ? '-' : tolower((unsigned char)*at));
    return key;
}

static void set(json_t *config, const char *key, const char *value, bool continues)
{
    size_t size = strlen(value);
    AUTO_JSON json_t *quoted = value[0] == '"' ? json_loads(value, JSON_DECODE_ANY, NULL) : NULL;
    if (size >= 2 && value[0] == '\'' && value[size - 1] == '\'')
        quoted = json_stringn(value + 1, size - 2);
    if (json_is_string(quoted))
        value = json_string_value(quoted);
    const char *before = continues ? tool_config_get(config, key) : NULL;
    json_object_set_new(config, key, before ? json_sprintf("%s\n%s", before, value) : json_string(value));
}

/* pip also takes "KEY: VALUE", but npm's keys have colons in them. Returns the key, or NULL. */
static const char *read_assignment(char *line, bool takes_colon, json_t *config)
{
    char *separator = strpbrk(line, takes_colon ? "=:" : "=");
    if (!separator)
        return NULL;
    *separator = '\0';
    char *key = normalise(trim(line)), *brackets = strstr(key, "[]");
    if (brackets)
        *brackets = '\0';
    set(config, key, trim(separator + 1), brackets);
    return key;
}

void tool_config_parse(struct slice text, const char *section, json_t *config)
{
    AUTO_FREE char *copy = alloc_copy(text.data, text.size);
    AUTO_FREE char *heading = alloc_printf("[%s]", section);
    bool has_sections = *section, inside = !has_sections;
    const char *key = NULL;
    size_t key_indent = 0;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        size_t indent = strspn(line, " \t");
        line = trim(line);
        if (*line == '\0' || *line == '#' || *line == ';')
            continue;
        if (key && has_sections && indent > key_indent) {
            set(config, key, line, true);
        } else if (*line == '[') {
            inside = strcmp(line, heading) == 0;
            key = NULL;
        } else if (inside) {
            key = read_assignment(line, has_sections, config);
            key_indent = indent;
        }
    }
}

void tool_config_read(const char *folder, const char *name, const char *section, json_t *config)
{
    if (!folder)
        return;
    AUTO_FREE char *path = alloc_printf("%s%s", folder, name);
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    if (buffer_read_file(&text, path, MAX_FILE_BYTES, &ignored) >= 0)
        tool_config_parse(buffer_slice(&text), section, config);
}

void tool_config_add_variables(const char *prefix, json_t *config)
{
    size_t size = strlen(prefix);
    for (char **variable = environ; *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (!equals || equals[1] == '\0' || strncasecmp(*variable, prefix, size) != 0)
            continue;
        AUTO_FREE char *key = alloc_copy(*variable + size, (size_t)(equals - *variable) - size);
        json_object_set_new(config, normalise(key), json_string(equals + 1));
    }
}

const char *tool_config_get(const json_t *config, const char *key)
{
    const char *value = json_member_string(config, key);
    return value && *value ? value : NULL;
}
