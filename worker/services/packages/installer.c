#include "worker/services/packages/installer.h"

void recipe_release(struct recipe *recipe)
{
    string_list_release(&recipe->command);
    string_list_release(&recipe->env);
}

void recipe_add_words(struct string_list *list, const char *const *words)
{
    for (; *words; words++)
        string_list_add(list, *words);
}
