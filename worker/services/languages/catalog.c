#include "worker/services/languages/catalog.h"

#include "common/alloc/alloc.h"
#include "common/base/text_file.h"
#include "common/json/text.h"
#include "worker/services/languages/crash_reports.h"
#include "worker/services/languages/entries.h"
#include "worker/services/languages/entry_shape.h"

#include <ctype.h>

enum {
    MAX_FILE_BYTES = 1 << 20, /* also of a driver */
    MAX_LANGUAGES = 256,
    MAX_DRIVER_PARTS = 3,
};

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
    const char *driver = json_string_value(json_member(object, "driver"));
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

static const char *text_of(const json_t *object, const char *name)
{
    return json_string_value(json_member(object, name));
}

static uint32_t startup_of(const json_t *entry)
{
    const char *name = text_of(entry, "startup");
    return !name ? 0 : strcmp(name, "python") == 0 ? SUBPROCESS_STARTS_PYTHON : SUBPROCESS_STARTS_BASH;
}

static struct language language_of(const char *name, const json_t *entry)
{
    const json_t *cache = json_member(entry, "cache");
    return (struct language){
        .name = name,
        .aliases = json_member(entry, "aliases"),
        .installer = text_of(entry, "installer"),
        .image = text_of(entry, "image"),
        .host_path = text_of(entry, "host_path"),
        .file = text_of(entry, "file"),
        .is_named_like_java = json_member(entry, "naming") != NULL,
        .startup = startup_of(entry),
        .compile = json_member(entry, "compile"),
        .compile_env = json_member(entry, "compile_env"),
        .is_reusable = json_is_true(json_member(entry, "reusable")),
        .run = json_member(entry, "run"),
        .env = json_member(entry, "env"),
        .search_path = json_member(entry, "search_path"),
        .out_of_heap = text_of(entry, "out_of_heap"),
        .interpreter.run = json_member(json_member(entry, "interpreter"), "run"),
        .needs_display = json_is_true(json_member(entry, "display")),
        .probes = json_member(entry, "probes"),
        .cache_build = json_member(cache, "build"),
        .cache_from_version = text_of(cache, "from_version"),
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
