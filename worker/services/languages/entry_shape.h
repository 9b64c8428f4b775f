/* What a language's entry must look like. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

/* The error names the entry and the field. */
int entry_check(const char *name, const json_t *entry, struct error *error);
