#include "worker/services/languages/catalog/entries.h"

#include "common/json/text.h"

json_t *entries_parse(struct slice text, const char *thing, struct error *error)
{
    json_error_t fault;
    AUTO_JSON json_t *entries = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &fault);
    if (!entries)
        error_set(error, EINVAL, "line %d, column %d: %s", fault.line, fault.column, fault.text);
    else if (!json_is_object(entries))
        error_set(error, EINVAL, "it must be a JSON object, with a member for each %s", thing);
    return json_is_object(entries) ? TAKE_PTR(entries) : NULL;
}
