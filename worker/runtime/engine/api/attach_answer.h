/* The engine's answer to an attach, which libcurl leaves unread. */
#pragma once

#include "common/base/buffer.h"

/* The size of its head, 0 if more is needed, or a failure with the engine's reason. */
ssize_t attach_answer_read(const struct buffer *bytes, struct error *error);
