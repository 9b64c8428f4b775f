/* An operator's file that is one JSON object, with a member for each thing that it declares. */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"

#include <jansson.h>

/* Returns NULL, with the place of the fault, if `text` is malformed. `thing` is a word such as "language". */
json_t *entries_parse(struct slice text, const char *thing, struct error *error);
