/* Compares decimal numbers as they are written, so that no rounding decides a verdict. */
#pragma once

#include <stdbool.h>

/*
 * Whether both are decimal numbers, and differ by at most `tolerance`, or that times `expected`. "nan", "inf"
 * and "0x10" are none. The tolerance counts as the shortest decimal that reads as it, so 0.1 is one tenth.
 */
bool decimal_is_within(const char *actual, const char *expected, double tolerance);
