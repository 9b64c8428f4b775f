/* Listing and removing files by their folder's descriptor. No link is ever followed. */
#pragma once

#include "common/alloc/string_list.h"
#include "common/base/error.h"

int list_folder(int folder, struct string_list *names, struct error *error);

/* With all that is beneath it. One that is not there is fine. */
int erase(int folder, const char *name, struct error *error);

int erase_contents(int folder, struct error *error);
