#include "worker/services/languages/catalog/catalog.h"

#include "common/alloc/alloc.h"
#include "common/base/name.h"
#include "common/base/text_file.h"
#include "common/protocol/validation/fields.h"
#include "worker/services/languages/catalog/crash_reports.h"
#include "worker/services/languages/catalog/entries.h"
#include "worker/services/languages/catalog/invocation.h"

#include <ctype.h>
#include <sys/param.h>

enum {
    MAX_NAME_BYTES = 64, /* as in a job */
    MAX_WORD_BYTES = 16384,
    MAX_WORDS = 256,
    MAX_ITEMS = 64,
    MAX_FILE_BYTES = 1 << 20, /* also of a driver */
    MAX_LANGUAGES = 256,
    MAX_DRIVER_PARTS = 3,
};

static bool consists_of(const json_t *text, const char *bytes)
{
    return strspn(json_string_value(text), bytes) == json_string_length(text);
}

static const char *check_name(const json_t *name)
{
    return consists_of(name, ALPHANUMERIC "+#._-") ? NULL : "may hold only letters, digits and + # . _ -";
}

static const char *check_file(const json_t *file)
{
    return consists_of(file, ALPHANUMERIC "._-") && !consists_of(file, ".")
               ? NULL
               : "must be a file's name, of letters, digits and . _ -";
}

static const char *check_word(const json_t *word)
{
    static char message[160];
    struct slice unknown = placeholders_find_unknown(json_string_value(word));
    if (!unknown.data)
        return NULL;
    snprintf(message, sizeof message, "has %.*s, which is no placeholder; write {{ for a plain brace",
             (int)MIN(unknown.size, MAX_NAME_BYTES), unknown.data);
    return message;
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
static const struct shape short_text = {SHAPE_C_TEXT, .least = 1, .most = PATH_MAX};
static const struct shape word = {SHAPE_C_TEXT, .most = MAX_WORD_BYTES, .check = check_word};
static const struct shape command = {SHAPE_ARRAY, .least = 1, .most = MAX_WORDS, .item = &word,
                                     .check = check_command};
static const struct shape variables = {SHAPE_MAP, .most = MAX_ITEMS, .item = &word, .check = check_variables};
static const struct shape boolean = {.type = SHAPE_BOOLEAN};

static const struct shape_member cache_members[] = {
    REQUIRED("build", &command),
    OPTIONAL("from_version", &short_text),
    OPTIONAL("driver", &short_text),
    OPTIONAL("headers", &boolean),
    {0},
};

static const struct shape_member entry_members[] = {
    OPTIONAL("aliases", SHAPE(SHAPE_ARRAY, .most = MAX_ITEMS, .item = &name_shape)),
    OPTIONAL("installer", SHAPE(SHAPE_C_TEXT, .check = check_installer)),
    OPTIONAL("image", &short_text),
    OPTIONAL("host_path", SHAPE(SHAPE_C_TEXT, .least = 1, .most = PATH_MAX, .check = check_folder)),
    REQUIRED("file", SHAPE(SHAPE_C_TEXT, .least = 1, .most = NAME_MAX, .check = check_file)),
    OPTIONAL("naming", SHAPE(SHAPE_C_TEXT, .check = check_naming)),
    OPTIONAL("driver", &short_text),
    OPTIONAL("startup", SHAPE(SHAPE_C_TEXT, .check = check_startup)),
    OPTIONAL("compile", &command),
    OPTIONAL("compile_env", &variables),
    OPTIONAL("reusable", &boolean),
    REQUIRED("run", &command),
    OPTIONAL("env", &variables),
    OPTIONAL("search_path", &variables),
    OPTIONAL("out_of_heap", &short_text),
    OPTIONAL("crash_reports", SHAPE(SHAPE_ARRAY, .most = MAX_ITEMS, .item = &crash_rule_shape)),
    OPTIONAL("display", &boolean),
    OPTIONAL("interpreter", SHAPE(SHAPE_OBJECT, .members = {MEMBERS(REQUIRED("driver", &short_text),
                                                                    REQUIRED("run", &command))})),
    OPTIONAL("probes", SHAPE(SHAPE_ARRAY, .most = MAX_ITEMS, .item = &command)),
    OPTIONAL("cache", SHAPE(SHAPE_OBJECT, .members = {cache_members})),
    {0},
};
static const struct shape entry_shape = {SHAPE_OBJECT, .members = {entry_members}};

static int entry_check(const char *name, const json_t *entry, struct error *error)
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

extern const char builtin_languages[], node_driver[], python_context_driver[], bash_context_driver[];
extern const char node_context_rewrite[], node_context_errors[], node_context_driver[];
extern const char headers_driver[], classes_driver[], allocations_driver[];
extern const size_t allocations_driver_size;

static const struct {
    const char *name;
    const char *parts[MAX_DRIVER_PARTS + 1]; /* which are joined */
    const size_t *size;                      /* of its one part, if that is not text */
} builtin_drivers[] = {
    {"node.cjs", .parts = {node_driver}},
    {"context.py", .parts = {python_context_driver}},
    {"context.cjs", .parts = {node_context_rewrite, node_context_errors, node_context_driver}},
    {"context.sh", .parts = {bash_context_driver}},
    {"headers.sh", .parts = {headers_driver}},
    {"classes.sh", .parts = {classes_driver}},
    {"allocations.a", .parts = {allocations_driver}, .size = &allocations_driver_size},
};

/* A field replaces the built-in entry's field as a whole. */
static int apply_change(json_t *entries, const char *written_name, json_t *change, struct error *error)
{
    AUTO_FREE char *name = alloc_string(written_name);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);

    json_t *entry = json_object_get(entries, name);
    if (json_is_null(change))
        return json_object_del(entries, name) == 0
                   ? 0
                   : error_set(error, EINVAL, "language '%s' cannot be removed: no entry has that name",
                               name);
    if (json_is_object(entry) && json_is_object(change))
        alloc_require(json_object_update(entry, change) == 0);
    else
        alloc_require(json_object_set(entries, name, change) == 0);
    return 0;
}

static int apply_file(json_t *entries, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (text_file_read(&text, path, MAX_FILE_BYTES, error) < 0)
        return -error->number;
    AUTO_JSON json_t *changes = entries_parse(buffer_slice(&text), "language", error);
    if (!changes)
        return -error->number;
    const char *name;
    json_t *change;
    json_object_foreach (changes, name, change)
        if (apply_change(entries, name, change, error) < 0)
            return -error->number;
    if (json_object_size(entries) > MAX_LANGUAGES)
        return error_set(error, E2BIG, "there can be at most %d languages", MAX_LANGUAGES);
    return 0;
}

static int load_driver(const json_t *object, const char **name, struct buffer *text, struct error *error)
{
    const char *driver = json_member_string(object, "driver");
    if (!driver)
        return 0;
    *name = basename(driver);
    if (driver[0] == '/')
        return buffer_read_file(text, driver, MAX_FILE_BYTES, error);
    for (size_t i = 0; i < LENGTH_OF(builtin_drivers); i++) {
        if (strcmp(builtin_drivers[i].name, driver) == 0) {
            for (const char *const *part = builtin_drivers[i].parts; *part; part++)
                buffer_append(text, *part,
                              builtin_drivers[i].size ? *builtin_drivers[i].size : strlen(*part));
            return text->failed ? error_no_memory(error) : 0;
        }
    }
    return error_set(error, EINVAL, "'%s' is neither built in nor an absolute path", driver);
}

static uint32_t startup_of(const json_t *entry)
{
    const char *name = json_member_string(entry, "startup");
    return !name ? 0 : strcmp(name, "python") == 0 ? SUBPROCESS_STARTS_PYTHON : SUBPROCESS_STARTS_BASH;
}

static struct language language_of(const char *name, const json_t *entry)
{
    const json_t *cache = json_member(entry, "cache");
    return (struct language){
        .name = name,
        .aliases = json_member(entry, "aliases"),
        .installer = json_member_string(entry, "installer"),
        .image = json_member_string(entry, "image"),
        .host_path = json_member_string(entry, "host_path"),
        .file = json_member_string(entry, "file"),
        .is_named_like_java = json_member(entry, "naming") != NULL,
        .startup = startup_of(entry),
        .compile = json_member(entry, "compile"),
        .compile_env = json_member(entry, "compile_env"),
        .is_reusable = json_is_true(json_member(entry, "reusable")),
        .run = json_member(entry, "run"),
        .env = json_member(entry, "env"),
        .search_path = json_member(entry, "search_path"),
        .out_of_heap = json_member_string(entry, "out_of_heap"),
        .interpreter.run = json_member(json_member(entry, "interpreter"), "run"),
        .needs_display = json_is_true(json_member(entry, "display")),
        .probes = json_member(entry, "probes"),
        .cache_build = json_member(cache, "build"),
        .cache_from_version = json_member_string(cache, "from_version"),
        .caches_headers = json_is_true(json_member(cache, "headers")),
    };
}

static int check_names_are_free(const struct catalog *catalog, const struct language *language,
                                struct error *error)
{
    const struct language *other = catalog_find(catalog, language->name);
    if (other)
        return error_set(error, EEXIST, "language '%s': that is one of the aliases of '%s'", language->name,
                         other->name);
    for (size_t i = 0; i < json_array_size(language->aliases); i++) {
        const char *alias = json_string_value(json_array_get(language->aliases, i));
        if ((other = catalog_find(catalog, alias)))
            return error_set(error, EEXIST, "language '%s': aliases.%zu, '%s', is a name of '%s' too",
                             language->name, i, alias, other->name);
    }
    return 0;
}

static int add_languages(struct catalog *catalog, struct error *error)
{
    catalog->items = alloc_zeroed(json_object_size(catalog->entries) + 1, sizeof *catalog->items);
    AUTO_JSON json_t *crash_sets = crash_rule_sets();
    catalog->shell_crash_rules = alloc_checked(json_array());
    crash_rules_add(catalog->shell_crash_rules, json_member(crash_sets, "shell"), crash_sets);
    const char *name;
    json_t *entry;
    json_object_foreach (catalog->entries, name, entry) {
        if (entry_check(name, entry, error) < 0)
            return -error->number;
        struct language *language = &catalog->items[catalog->count];
        *language = language_of(name, entry);
        if (check_names_are_free(catalog, language, error) < 0)
            return -error->number;
        catalog->count++;
        language->crash_rules = alloc_checked(json_array());
        const char *unknown =
            crash_rules_add(language->crash_rules, json_member(entry, "crash_reports"), crash_sets);
        if (unknown)
            return error_set(error, EINVAL, "language '%s': crash_reports: no built-in set is called '%s'",
                             name, unknown);
        struct interpreter *interpreter = &language->interpreter;
        if (load_driver(entry, &language->driver_name, &language->driver, error) < 0)
            return error_wrap(error, "language '%s': driver", name);
        if (load_driver(json_member(entry, "interpreter"), &interpreter->driver_name, &interpreter->driver,
                        error) < 0)
            return error_wrap(error, "language '%s': interpreter.driver", name);
        if (load_driver(json_member(entry, "cache"), &language->cache_driver_name, &language->cache_driver,
                        error) < 0)
            return error_wrap(error, "language '%s': cache.driver", name);
    }
    return 0;
}

int catalog_load(struct catalog *catalog, const char *path, struct error *error)
{
    *catalog = (struct catalog){.entries = entries_parse(slice_of(builtin_languages), "language", error)};
    if (!catalog->entries || (path && apply_file(catalog->entries, path, error) < 0) ||
        add_languages(catalog, error) < 0)
        return path ? error_wrap(error, "--languages %s", path) : error_wrap(error, "the built-in languages");
    return 0;
}

void catalog_release(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        buffer_release(&catalog->items[i].driver);
        buffer_release(&catalog->items[i].cache_driver);
        buffer_release(&catalog->items[i].interpreter.driver);
        json_decref(catalog->items[i].crash_rules);
    }
    json_decref(catalog->shell_crash_rules);
    free(catalog->items);
    json_decref(catalog->entries);
    *catalog = (struct catalog){0};
}

static bool is_called(const struct language *language, const char *name)
{
    for (size_t i = 0; i < json_array_size(language->aliases); i++)
        if (strcasecmp(json_string_value(json_array_get(language->aliases, i)), name) == 0)
            return true;
    return strcasecmp(language->name, name) == 0;
}

const struct language *catalog_find(const struct catalog *catalog, const char *name)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (is_called(&catalog->items[i], name))
            return &catalog->items[i];
    return NULL;
}
