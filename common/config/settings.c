#include "common/config/settings.h"

#include "common/base/buffer.h"
#include "common/base/nearest.h"
#include "common/base/text_file.h"
#include "common/base/variable.h"
#include "common/config/file.h"
#include "common/config/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <openssl/crypto.h>

enum {
    MAX_FILE_BYTES = 1 << 20,
    MAX_LIST_ITEMS = 1024,
    MAX_SECRET_BYTES = 65536,
    DEFAULT_SIZE = 128,
    MIN_MISSPELT_SIZE = 5, /* a shorter name is one edit away from too many words */
};

static void *field_of(struct settings *settings, const struct setting *setting)
{
    return (char *)settings + setting->offset;
}

static ptrdiff_t row_of(const struct setting *setting)
{
    return setting - setting_table;
}

static void release_list(struct setting_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}

void settings_release(struct settings *settings)
{
    FOR_EACH_SETTING (setting) {
        void *field = field_of(settings, setting);
        if (setting->type == SETTING_TEXT)
            free(*(char **)field);
        else if (setting->type == SETTING_LIST)
            release_list(field);
        free(settings->secret_files[row_of(setting)]);
    }
    *settings = (struct settings){0};
}

/* A comma ends an item, unless a backslash is before it. Blanks around an item do not count. */
static const char *take_item(const char *text, struct buffer *item)
{
    for (text += strspn(text, " \t"); *text && *text != ','; text++) {
        text += text[0] == '\\' && text[1] == ',';
        buffer_append(item, text, 1);
    }
    while (item->size > 0 && isblank((unsigned char)item->data[item->size - 1]))
        buffer_resize(item, item->size - 1);
    return *text ? text + 1 : NULL;
}

static int store_items(struct setting_list *list, const char *value, struct error *error)
{
    while (value) {
        AUTO_BUFFER struct buffer item = {0};
        value = take_item(value, &item);
        if (item.size == 0 && !item.failed)
            return error_set(error, EINVAL, "has an empty item");
        if (list->count == MAX_LIST_ITEMS)
            return error_set(error, E2BIG, "has more than %d items", MAX_LIST_ITEMS);
        char **items = item.failed ? NULL : reallocarray(list->items, list->count + 1, sizeof *items);
        if (!items)
            return error_no_memory(error);
        list->items = items;
        items[list->count++] = buffer_take(&item).data;
    }
    return 0;
}

static int store_text(char **field, const struct setting *setting, const char *value, struct error *error)
{
    const char *fault = *value == '\0' ? "must not be empty" : setting->check ? setting->check(value) : NULL;
    if (fault)
        return error_set(error, EINVAL, "%s", fault);
    char *copy = strdup(value);
    if (!copy)
        return error_no_memory(error);
    free(*field);
    *field = copy;
    return 0;
}

static int store_number(int64_t *field, const struct setting *setting, const char *value, struct error *error)
{
    char *end;
    int64_t number = strtoll(value, &end, 10);
    if (end == value || *end != '\0' || number < setting->least || number > setting->most)
        return error_set(error, EINVAL, "'%s' is not a whole number from %" PRId64 " to %" PRId64, value,
                         setting->least, setting->most);
    *field = number;
    return 0;
}

static int find_word(const char *const *words, const char *value)
{
    for (int i = 0; words[i]; i++)
        if (OPENSSL_strcasecmp(words[i], value) == 0) /* unlike libc's, it ignores the locale */
            return i;
    return -1;
}

static int store_switch(bool *field, const char *value, struct error *error)
{
    static const char *const off_then_on[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int index = find_word(off_then_on, value);
    if (index < 0)
        return error_set(error, EINVAL, "'%s' is neither true nor false", value);
    *field = index % 2 == 1;
    return 0;
}

static int store_choice(int *field, const struct setting *setting, const char *value, struct error *error)
{
    int index = find_word(setting->choices, value);
    if (index >= 0) {
        *field = index;
        return 0;
    }
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; setting->choices[i]; i++)
        buffer_printf(&list, "%s%s", i ? ", " : "", setting->choices[i]);
    return error_set(error, EINVAL, "'%s' is not one of %s", value, buffer_slice(&list).data);
}

static int store(struct settings *settings, const struct setting *setting, const char *value,
                 struct error *error)
{
    void *field = field_of(settings, setting);
    settings->given.has_row[row_of(setting)] = true;
    switch (setting->type) {
    case SETTING_TEXT:
        return store_text(field, setting, value, error);
    case SETTING_NUMBER:
        return store_number(field, setting, value, error);
    case SETTING_LIST:
        return store_items(field, value, error);
    case SETTING_SWITCH:
        return store_switch(field, value, error);
    default:
        return store_choice(field, setting, value, error);
    }
}

int settings_read_secret(struct buffer *secret, const char *path, struct error *error)
{
    if (buffer_read_file(secret, path, MAX_SECRET_BYTES, error) < 0)
        return -error->number;
    if (slice_has_nul(buffer_slice(secret)))
        return error_set(error, EINVAL, "%s holds a NUL byte, which a secret cannot; save it as UTF-8", path);
    while (secret->size > 0 && strchr("\r\n", secret->data[secret->size - 1]))
        buffer_resize(secret, secret->size - 1);
    return 0;
}

static int store_named(struct settings *settings, const struct setting *setting, const char *name,
                       const char *value, struct error *error)
{
    char **file = &settings->secret_files[row_of(setting)];
    free(TAKE_PTR(*file));
    if (!setting_is_by_file(setting, name))
        return store(settings, setting, value, error);
    AUTO_BUFFER struct buffer secret = {0};
    if (settings_read_secret(&secret, value, error) < 0)
        return -error->number;
    *file = strdup(value);
    return *file ? store(settings, setting, buffer_slice(&secret).data, error) : error_no_memory(error);
}

const char *settings_secret_file(const struct settings *settings, const char *name)
{
    return settings->secret_files[row_of(setting_find(name))];
}

static const struct setting *find_for(enum program program, const char *name)
{
    const struct setting *setting = setting_find(name);
    return setting && (setting->programs & program) ? setting : NULL;
}

static struct nearest nearest_setting(unsigned programs, const char *typed)
{
    struct nearest nearest = {.typed = typed};
    FOR_EACH_SETTING (setting)
        if (setting->programs & programs)
            nearest_consider(&nearest, setting->name);
    return nearest;
}

static int unknown_setting(unsigned programs, const char *name, struct error *error)
{
    return error_set(error, ENOENT, "unknown setting '%s'; did you mean '%s'?", name,
                     nearest_setting(programs, name).best);
}

int settings_set(struct settings *settings, enum program program, const char *name, const char *value,
                 struct error *error)
{
    const struct setting *setting = find_for(program, name);
    if (!setting)
        return unknown_setting(program, name, error);
    return store_named(settings, setting, name, value, error) < 0 ? error_wrap(error, "%s", name) : 0;
}

static void name_of_flag(const char *flag, char name[SETTING_NAME_SIZE])
{
    flag += strspn(flag, "-");
    snprintf(name, SETTING_NAME_SIZE, "%.*s", (int)strcspn(flag, "="), flag);
}

int settings_take_flag(struct settings *settings, enum program program, int argc, char *const *argv, int *at,
                       struct error *error)
{
    const char *flag = argv[*at];
    if (strncmp(flag, "--", 2) != 0)
        return 0;
    char name[SETTING_NAME_SIZE];
    name_of_flag(flag, name);
    const char *value = strchr(flag, '=') ? strchr(flag, '=') + 1 : NULL;

    const struct setting *setting = find_for(program, name);
    if (!setting && !value && strncmp(name, "no-", 3) == 0) {
        setting = find_for(program, name + 3);
        if (setting && setting->type != SETTING_SWITCH)
            return 0;
        value = "false";
    }
    if (!setting)
        return 0;

    int words = 1;
    if (!value && setting->type == SETTING_SWITCH)
        value = "true";
    if (!value && *at + 1 == argc)
        return error_set(error, EINVAL, "--%s needs a value", name);
    if (!value)
        value = argv[*at + words++];
    if (store_named(settings, setting, name, value, error) < 0)
        return error_wrap(error, "--%s", name);
    *at += words;
    return 1;
}

int settings_unknown_flag(enum program program, const char *flag, const char *const *other_flags,
                          struct error *error)
{
    char name[SETTING_NAME_SIZE];
    name_of_flag(flag, name);
    struct nearest nearest = nearest_setting(program, name);
    for (; other_flags && *other_flags; other_flags++)
        nearest_consider(&nearest, *other_flags + strspn(*other_flags, "-"));
    return error_set(error, EINVAL, "unknown flag '%.*s'; did you mean '--%s'?", (int)strcspn(flag, "="),
                     flag, nearest.best);
}

bool settings_was_given(const struct settings *settings, const char *name)
{
    const struct setting *setting = setting_find(name);
    return setting && settings->given.has_row[row_of(setting)];
}

static int read_variable(struct settings *settings, const struct setting *setting, const char *suffix,
                         struct error *error)
{
    char variable[SETTING_NAME_SIZE];
    setting_name_variable(setting, suffix, variable);
    const char *value = variable_value(variable);
    if (value && !settings->given.has_row[row_of(setting)] &&
        store_named(settings, setting, variable + strlen("SANDQ_"), value, error) < 0)
        return error_wrap(error, "%s", variable);
    return 0;
}

static bool is_variable_of(const struct setting *setting, const char *suffix, const char *name)
{
    char variable[SETTING_NAME_SIZE];
    setting_name_variable(setting, suffix, variable);
    return strcmp(variable, name) == 0;
}

/* Other software has SANDQ_* variables too, so an unknown one is an error only one edit from a setting. */
static int check_variable(enum program program, const char *name, struct error *error)
{
    const struct setting *found = setting_find(name + strlen("SANDQ_"));
    if (found && (is_variable_of(found, "", name) || is_variable_of(found, SECRET_FILE_SUFFIX, name)))
        return 0;
    FOR_EACH_SETTING (setting) {
        if (!(setting->programs & program) || strlen(setting->name) < MIN_MISSPELT_SIZE)
            continue;
        for (int by_file = 0; by_file <= (setting->secrecy != SECRET_NONE); by_file++) {
            char variable[SETTING_NAME_SIZE];
            setting_name_variable(setting, by_file ? SECRET_FILE_SUFFIX : "", variable);
            if (nearest_count_edits(name, variable) <= 1)
                return error_set(error, ENOENT, "unknown variable '%s'; did you mean '%s'?", name, variable);
        }
    }
    return 0;
}

static int check_variables(enum program program, struct error *error)
{
    for (char **entry = environ; entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (strncmp(*entry, "SANDQ_", strlen("SANDQ_")) != 0 || !equals || equals[1] == '\0')
            continue;
        char name[SETTING_NAME_SIZE];
        snprintf(name, sizeof name, "%.*s", (int)(equals - *entry), *entry);
        if (check_variable(program, name, error) < 0)
            return -error->number;
    }
    return 0;
}

static int read_variables(struct settings *settings, enum program program, struct error *error)
{
    FOR_EACH_SETTING (setting)
        if ((setting->programs & program) &&
            (read_variable(settings, setting, "", error) < 0 ||
             (setting->secrecy != SECRET_NONE &&
              read_variable(settings, setting, SECRET_FILE_SUFFIX, error) < 0)))
            return -error->number;
    return 0;
}

struct config_reading {
    struct settings *settings;
    enum program program;
    struct setting_set given_before, seen;
};

/* Other programs' settings are skipped, so that one file can serve all programs. */
static int read_file_line(void *context, const char *name, const char *value, struct error *error)
{
    struct config_reading *reading = context;
    const struct setting *setting = setting_find(name);
    if (!setting)
        return unknown_setting(~0u, name, error);
    if (reading->seen.has_row[row_of(setting)] && setting->type != SETTING_LIST)
        return error_set(error, EINVAL, "%s is set twice", name);
    reading->seen.has_row[row_of(setting)] = true;
    if (!(setting->programs & reading->program) || reading->given_before.has_row[row_of(setting)])
        return 0;
    return settings_set(reading->settings, reading->program, name, value, error);
}

static int read_file(struct settings *settings, enum program program, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (text_file_read(&text, settings->config, MAX_FILE_BYTES, error) < 0)
        return -error->number;
    struct config_reading reading = {settings, program, settings->given, {{0}}};
    if (config_file_parse(buffer_slice(&text), read_file_line, &reading, error) < 0)
        return error_wrap(error, "%s", settings->config);
    return 0;
}

/* A token is as good as a password, so it is sent without TLS only if the operator says so. */
static const char *default_of(const struct settings *settings, const struct setting *setting)
{
    if (settings->kafka_token_file && setting->offset == offsetof(struct settings, kafka_protocol))
        return "sasl_ssl";
    if (settings->kafka_token_file && setting->offset == offsetof(struct settings, kafka_mechanism))
        return "OAUTHBEARER";
    return setting->by_default;
}

static int apply_defaults(struct settings *settings, struct error *error)
{
    FOR_EACH_SETTING (setting) {
        if (settings->given.has_row[row_of(setting)])
            continue;
        char computed[DEFAULT_SIZE];
        if (setting->compute_default)
            setting->compute_default(computed, sizeof computed);
        const char *by_default = setting->compute_default ? computed : default_of(settings, setting);
        if (by_default && store(settings, setting, by_default, error) < 0)
            return error_wrap(error, "the default of %s", setting->name);
        settings->given.has_row[row_of(setting)] = false;
    }
    return 0;
}

/* The file is read for as long as the program runs, and a user of libsandq may change its folder meanwhile.
 */
static int make_absolute(char **path, struct error *error)
{
    if (!*path || **path == '/')
        return 0;
    AUTO_FREE char *folder = getcwd(NULL, 0);
    char *whole;
    if (!folder || asprintf(&whole, "%s/%s", folder, *path) < 0)
        return error_errno(error, "cannot find %s", *path);
    free(*path);
    *path = whole;
    return 0;
}

int settings_complete(struct settings *settings, enum program program, struct error *error)
{
    if (check_variables(program, error) < 0 || read_variables(settings, program, error) < 0)
        return -error->number;
    if (settings->config && read_file(settings, program, error) < 0)
        return -error->number;
    if (make_absolute(&settings->kafka_token_file, error) < 0)
        return -error->number;
    return apply_defaults(settings, error);
}
