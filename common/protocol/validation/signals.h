/* A job's `signal`. */
#pragma once

#include <jansson.h>

/* From a number, or a name in any case with or without SIG. 0 if it is neither. */
int signal_from_json(const json_t *value);
