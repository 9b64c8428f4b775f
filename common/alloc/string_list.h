/* An owned, NULL-terminated list of strings, such as an argv. Zeroed is empty. For programs only. */
#pragma once

#include "common/base/cleanup.h"

struct string_list {
    char **items;
    size_t count;
    size_t capacity;
};

#define AUTO_STRING_LIST CLEANUP(string_list_release)

void string_list_release(struct string_list *list);

/* Takes `text`. */
void string_list_take(struct string_list *list, char *text);
void string_list_add(struct string_list *list, const char *text);

/* Never NULL. */
const char *const *string_list_items(const struct string_list *list);
