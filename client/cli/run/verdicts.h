/* Shows the verdicts of `sandq run --cases`. */
#pragma once

#include <jansson.h>

/* Prints a table on stdout, and then on stderr the output of the first case that is not `ok`. */
void verdicts_print(const json_t *result);
