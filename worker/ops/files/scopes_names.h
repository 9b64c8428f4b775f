/* The names that scopes, attachments and exported files get. Pure. */
#pragma once

#include "common/base/slice.h"

/*
 * A folder's name for any text, and never the same for two. Plain text stands for itself; any other gets a
 * likeness, a '~' and a part of its digest.
 */
char *scope_folder_name(struct slice text);

/* The last part of the UTF-8 `name`, as a file's name that is no option and has no control character. */
char *scope_file_name(struct slice name);

/* By the name's extension. */
const char *scope_media_type(const char *name);
