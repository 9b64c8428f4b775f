/* Makes the results that libsandq hands out. */
#pragma once

#include "common/base/buffer.h"
#include "sandq/sandq.h"

/* Moves the contents out of `text`. */
int result_adopt(struct buffer *text, void *user_data, sandq_result **result, struct error *error);
