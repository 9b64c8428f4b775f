/* The settings of the worker's own pip, npm and AWS tools: INI files, and variables with a prefix. */
#pragma once

#include "common/base/buffer.h"

#include <jansson.h>

/*
 * Adds each KEY=VALUE of `section` ("" for what comes before any) to the object `config`. Keys are in lower
 * case, with '-' for '_'. An indented line continues a value, and so does another KEY[]=VALUE.
 */
void tool_config_parse(struct slice text, const char *section, json_t *config);

/* As tool_config_parse(), from `folder` followed by `name`. A NULL folder or a missing file adds nothing. */
void tool_config_read(const char *folder, const char *name, const char *section, json_t *config);

/* Adds the variables that start with `prefix`, in any case, and are not empty. */
void tool_config_add_variables(const char *prefix, json_t *config);

/* NULL if the value is absent or empty. */
const char *tool_config_get(const json_t *config, const char *key);
