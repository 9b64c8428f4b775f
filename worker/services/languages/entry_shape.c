#include "worker/services/languages/entry_shape.h"

#include "common/json/text.h"
#include "common/protocol/shape.h"
#include "worker/services/languages/crash_reports.h"
#include "worker/services/languages/template.h"

#include <limits.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define MEMBERS(...) ((const struct shape_member[]){__VA_ARGS__, {0}})

enum {
    MAX_NAME_BYTES = 64, /* as in a job */
    MAX_WORD_BYTES = 16384,
    MAX_WORDS = 256,
    MAX_ITEMS = 64,
};

static bool consists_of(const json_t *text, const char *bytes)
{
    return strspn(json_string_value(text), bytes) == json_string_length(text);
}

static const char *check_name(const json_t *name)
{
    return consists_of(name, LETTERS_AND_DIGITS "+#._-") ? NULL
                                                         : "may hold only letters, digits and + # . _ -";
}

static const char *check_file(const json_t *file)
{
    return consists_of(file, LETTERS_AND_DIGITS "._-") && !consists_of(file, ".")
               ? NULL
               : "must be a file's name, of letters, digits and . _ -";
}

static const char *check_word(const json_t *word)
{
    static char complaint[160];
    struct slice unknown = template_find_unknown(json_string_value(word));
    if (!unknown.data)
        return NULL;
    snprintf(complaint, sizeof complaint, "has %.*s, which is no placeholder; write {{ for a plain brace",
             (int)(unknown.size < MAX_NAME_BYTES ? unknown.size : MAX_NAME_BYTES), unknown.data);
    return complaint;
}

static const char *check_command(const json_t *words)
{
    return json_string_length(json_array_get(words, 0)) > 0 ? NULL : "must start with a program";
}

static const char *check_variables(const json_t *variables)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)variables, name, value)
        if (!*name || strchr(name, '='))
            return "has a variable whose name is empty or holds '='";
    return NULL;
}

static const char *check_installer(const json_t *name)
{
    return slice_is(json_slice(name), "pip") || slice_is(json_slice(name), "npm") ? NULL
                                                                                  : "must be pip or npm";
}

static const char *check_naming(const json_t *name)
{
    return slice_is(json_slice(name), "java") ? NULL : "must be java";
}

static const char *check_startup(const json_t *name)
{
    return slice_is(json_slice(name), "python") || slice_is(json_slice(name), "bash")
               ? NULL
               : "must be python or bash";
}

static const char *check_folder(const json_t *path)
{
    return json_string_value(path)[0] == '/' ? NULL : "must be an absolute path";
}

static const struct shape name_shape = {SHAPE_C_TEXT, .least = 1, .most = MAX_NAME_BYTES,
                                        .check = check_name};
static const struct shape names = {SHAPE_ARRAY, .most = MAX_ITEMS, .item = &name_shape};
static const struct shape text = {SHAPE_C_TEXT, .least = 1, .most = PATH_MAX};
static const struct shape file = {SHAPE_C_TEXT, .least = 1, .most = NAME_MAX, .check = check_file};
static const struct shape folder = {SHAPE_C_TEXT, .least = 1, .most = PATH_MAX, .check = check_folder};
static const struct shape installer = {SHAPE_C_TEXT, .check = check_installer};
static const struct shape naming = {SHAPE_C_TEXT, .check = check_naming};
static const struct shape startup = {SHAPE_C_TEXT, .check = check_startup};
static const struct shape word = {SHAPE_C_TEXT, .most = MAX_WORD_BYTES, .check = check_word};
static const struct shape command = {SHAPE_ARRAY, .least = 1, .most = MAX_WORDS, .item = &word,
                                     .check = check_command};
static const struct shape commands = {SHAPE_ARRAY, .most = MAX_ITEMS, .item = &command};
static const struct shape variables = {SHAPE_MAP, .most = MAX_ITEMS, .item = &word, .check = check_variables};
static const struct shape crash_reports = {SHAPE_ARRAY, .most = MAX_ITEMS, .item = &crash_rule_shape};
static const struct shape boolean = {.type = SHAPE_BOOLEAN};
static const struct shape cache = {
    SHAPE_OBJECT,
    .members = {MEMBERS({"build", &command, true}, {"from_version", &text, false}, {"driver", &text, false},
                        {"headers", &boolean, false})},
};
static const struct shape interpreter = {
    SHAPE_OBJECT,
    .members = {MEMBERS({"driver", &text, true}, {"run", &command, true})},
};

static const struct shape_member entry_members[] = {
    {"aliases", &names, false},
    {"installer", &installer, false},
    {"image", &text, false},
    {"host_path", &folder, false},
    {"file", &file, true},
    {"naming", &naming, false},
    {"driver", &text, false},
    {"startup", &startup, false},
    {"compile", &command, false},
    {"compile_env", &variables, false},
    {"reusable", &boolean, false},
    {"run", &command, true},
    {"env", &variables, false},
    {"search_path", &variables, false},
    {"out_of_heap", &text, false},
    {"crash_reports", &crash_reports, false},
    {"display", &boolean, false},
    {"interpreter", &interpreter, false},
    {"probes", &commands, false},
    {"cache", &cache, false},
    {0},
};
static const struct shape entry_shape = {SHAPE_OBJECT, .members = {entry_members}};

int entry_check(const char *name, const json_t *entry, struct error *error)
{
    AUTO_PROBLEM struct problem problem = {0};
    AUTO_JSON json_t *name_text = json_string(name);
    if (!shape_check(&name_shape, name_text, &problem))
        return error_set(error, EINVAL, "language '%s': a name has 1 to %d letters, digits and + # . _ -",
                         name, MAX_NAME_BYTES);
    if (!json_is_object(entry))
        return error_set(error, EINVAL, "language '%s' must be an object, or null to remove it", name);
    if (!shape_check(&entry_shape, entry, &problem))
        return error_set(error, EINVAL, "language '%s': %s", name, problem.message);
    if (json_member(entry, "cache") && json_array_size(json_member(entry, "probes")) == 0)
        return error_set(error, EINVAL, "language '%s': cache needs probes, to tell toolchains apart", name);
    return 0;
}
