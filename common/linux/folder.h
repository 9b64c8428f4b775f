/* Listing and removing files by their folder's descriptor. No link is ever followed. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/base/error.h"

/* Adds the names in alphabetical order, without "." and "..". */
int folder_list(int folder, struct string_list *names, struct error *error);

/* With all that is beneath it. One that is not there is fine. */
int folder_remove(int folder, const char *name, struct error *error);

int folder_clear(int folder, struct error *error);
