/* Lists and removes what a folder holds, given the folder's descriptor. No link is followed. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/base/error.h"

/* Adds the names in alphabetical order, without "." and "..". */
int folder_list(int folder, struct string_list *names, struct error *error);

/* Removes `name` and all that is beneath it. A missing name is no failure. */
int folder_remove(int folder, const char *name, struct error *error);

int folder_clear(int folder, struct error *error);
