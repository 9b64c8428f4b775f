/* The configuration file: `name = value` lines, with # for comments. */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"

typedef int config_line_fn(void *context, const char *name, const char *value, struct error *error);

/* Calls `on_line` for each setting. An error names its line. */
int config_file_parse(struct slice text, config_line_fn *on_line, void *context, struct error *error);
