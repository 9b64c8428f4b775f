#include "common/protocol/sandbox_field.h"

#include "common/json/text.h"

/* Takes `word`. The lists are short. */
static void insert_sorted(json_t *words, json_t *word)
{
    size_t at = 0;
    int order = 1;
    while (word && at < json_array_size(words) &&
           (order = strcmp(json_string_value(word), json_string_value(json_array_get(words, at)))) > 0)
        at++;
    if (order == 0)
        json_decref(word);
    else
        json_array_insert_new(words, at, word);
}

json_t *sandbox_field_labels(const json_t *sandbox)
{
    json_t *words = json_array(), *labels = json_member(sandbox, "labels"), *value;
    for (size_t i = 0; i < json_array_size(labels); i++)
        insert_sorted(words, json_incref(json_array_get(labels, i)));
    const char *name;
    json_object_foreach (labels, name, value)
        if (json_is_string(value))
            insert_sorted(words, json_sprintf("%s=%s", name, json_string_value(value)));
    return words;
}

json_t *sandbox_field_gpus(const json_t *sandbox)
{
    json_t *gpus = json_member(sandbox, "gpus");
    bool all = json_is_string(gpus);
    json_t *words = json_array();
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        json_t *gpu = json_array_get(gpus, i);
        all |= slice_is(json_slice(gpu), ALL_GPUS);
        insert_sorted(words,
                      json_is_string(gpu) ? json_incref(gpu) : json_sprintf("%d", (int)json_int64(gpu, 0)));
    }
    if (all) {
        json_array_clear(words);
        json_array_append_new(words, json_string(ALL_GPUS));
    }
    return words;
}

const char *sandbox_field_network_kind(const json_t *sandbox)
{
    const json_t *network = json_member(sandbox, "network");
    return !network ? "none" : json_is_object(network) ? "allow" : json_string_value(network);
}
