#include "worker/languages/languages.h"

#include "common/base/alloc.h"
#include "common/protocol/json_text.h"

extern const char builtin_languages[];

int languages_load(struct languages *languages, const struct runtime *runtime, struct error *error)
{
    json_t *document = json_text_parse(slice_of(builtin_languages), error);
    if (!document)
        return error_wrap(error, "the built-in languages");
    *languages = (struct languages){
        .document = document,
        .items = alloc_zeroed(json_object_size(document), sizeof *languages->items),
    };
    const char *name;
    json_t *entry;
    json_object_foreach (document, name, entry) {
        const json_t *run = json_member(entry, "run");
        languages->items[languages->count++] = (struct language){
            .name = name,
            .file = json_string_value(json_member(entry, "file")),
            .aliases = json_member(entry, "aliases"),
            .run = run,
            .search_path = json_member(entry, "search_path"),
            .available = runtime_has_program(runtime, json_string_value(json_array_get(run, 0))),
        };
    }
    return 0;
}

void languages_release(struct languages *languages)
{
    json_decref(languages->document);
    free(languages->items);
    *languages = (struct languages){0};
}

static bool is_called(const struct language *language, const char *name)
{
    for (size_t i = 0; i < json_array_size(language->aliases); i++)
        if (strcasecmp(json_string_value(json_array_get(language->aliases, i)), name) == 0)
            return true;
    return strcasecmp(language->name, name) == 0;
}

const struct language *languages_find(const struct languages *languages, const char *name,
                                      struct problem *problem)
{
    for (const struct language *language = languages->items; language < languages->items + languages->count;
         language++) {
        if (!is_called(language, name))
            continue;
        if (!language->available)
            problem_set(problem, PROBLEM_LANGUAGE_UNAVAILABLE, "language", "the sandbox's image has no %s",
                        json_string_value(json_array_get(language->run, 0)));
        return language->available ? language : NULL;
    }
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; i < languages->count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", languages->items[i].name);
    problem_set(problem, PROBLEM_UNKNOWN_LANGUAGE, "language", "'%s' is not a known language; they are %s",
                name, buffer_slice(&known).data);
    return NULL;
}
