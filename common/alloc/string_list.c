#include "common/alloc/string_list.h"

#include "common/alloc/alloc.h"

void string_list_release(struct string_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct string_list){0};
}

void string_list_take(struct string_list *list, char *text)
{
    if (list->count + 2 > list->capacity) {
        list->capacity = 2 * list->capacity + 8;
        list->items = alloc_checked(reallocarray(list->items, list->capacity, sizeof *list->items));
    }
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void string_list_add(struct string_list *list, const char *text)
{
    string_list_take(list, alloc_string(text));
}

const char *const *string_list_items(const struct string_list *list)
{
    static const char *const none[] = {NULL};
    return list->items ? (const char *const *)list->items : none;
}
