#include "worker/languages/languages.h"

#include "common/base/alloc.h"
#include "common/protocol/json_text.h"
#include "common/protocol/needs.h"

extern const char builtin_languages[];

struct languages {
    json_t *document;
    struct language *items;
    size_t count;
};

int languages_open(UNUSED struct event_base *base, UNUSED const struct settings *settings,
                   struct runtime *runtime, struct languages **languages, struct error *error)
{
    json_t *document = json_text_parse(slice_of(builtin_languages), error);
    if (!document)
        return error_wrap(error, "the built-in languages");
    struct languages *made = NEW(struct languages);
    made->document = document;
    made->items = alloc_zeroed(json_object_size(document), sizeof *made->items);
    const char *name;
    json_t *entry;
    json_object_foreach (document, name, entry) {
        const json_t *run = json_member(entry, "run");
        made->items[made->count++] = (struct language){
            .name = name,
            .installer = json_string_value(json_member(entry, "installer")),
            .file = json_string_value(json_member(entry, "file")),
            .aliases = json_member(entry, "aliases"),
            .run = run,
            .search_path = json_member(entry, "search_path"),
            .available = runtime_has_program(runtime, json_string_value(json_array_get(run, 0))),
        };
    }
    *languages = made;
    return 0;
}

void languages_close(struct languages *languages)
{
    if (!languages)
        return;
    json_decref(languages->document);
    free(languages->items);
    free(languages);
}

bool languages_survey(UNUSED struct languages *languages)
{
    return true;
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
    for (size_t i = 0; i < languages->count; i++)
        if (is_called(&languages->items[i], name))
            return &languages->items[i];
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; i < languages->count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", languages->items[i].name);
    problem_set(problem, PROBLEM_UNKNOWN_LANGUAGE, "language", "'%s' is not a known language; they are %s",
                name, buffer_slice(&known).data);
    return NULL;
}

const char *languages_image_for(UNUSED const struct languages *languages,
                                UNUSED const struct language *language)
{
    return NULL;
}

const struct mount_spec *languages_cache_mount(UNUSED struct languages *languages,
                                               UNUSED const struct language *language,
                                               UNUSED const char *image)
{
    return NULL;
}

static void add_offer(struct buffer *words, const char *name, bool available)
{
    needs_add(words, NEED_KNOWN_LANGUAGE, name);
    if (available)
        needs_add(words, NEED_LANGUAGE, name);
}

void languages_add_offers(const struct languages *languages, struct buffer *words)
{
    for (size_t i = 0; i < languages->count; i++) {
        const struct language *language = &languages->items[i];
        add_offer(words, language->name, language->available);
        for (size_t alias = 0; alias < json_array_size(language->aliases); alias++)
            add_offer(words, json_string_value(json_array_get(language->aliases, alias)),
                      language->available);
    }
}

json_t *languages_describe(const struct languages *languages)
{
    json_t *list = json_array();
    for (size_t i = 0; i < languages->count; i++)
        if (languages->items[i].available)
            json_array_append_new(list, json_pack("{ss sn}", "name", languages->items[i].name, "version"));
    return list;
}
