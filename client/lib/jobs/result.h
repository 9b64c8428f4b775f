/* Makes the results that libsandq hands out. */
#pragma once

#include "common/base/buffer.h"
#include "sandq/sandq.h"

#include <jansson.h>

/* Moves the contents out of `text`. */
int result_adopt(struct buffer *text, void *user_data, sandq_result **result, struct error *error);

/* A member of the result's `data`, or NULL. */
const json_t *result_data(const sandq_result *result, const char *name);
