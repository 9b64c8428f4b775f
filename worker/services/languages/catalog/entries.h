/* An operator's file that is one JSON object, with a member for each thing that it declares. */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"

#include <jansson.h>

/* NULL, with the place of the fault, unless `text` is one. `thing` is what its members are: "language". */
json_t *entries_parse(struct slice text, const char *thing, struct error *error);
