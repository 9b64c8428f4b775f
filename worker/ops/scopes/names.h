/* The names that scopes and attachments get on disk, and the media types of exported files. */
#pragma once

#include "common/base/slice.h"

/*
 * A folder name for any text, and never the same for two texts. Plain text is its own name. Any other gets
 * its start with unsafe bytes replaced, a '~', and a part of its digest.
 */
char *scope_folder_name(struct slice text);

/* The last part of the UTF-8 `name`, changed so that it is no option and has no control character. */
char *scope_file_name(struct slice name);

/* The type follows from the name's extension. */
const char *scope_media_type(const char *name);
