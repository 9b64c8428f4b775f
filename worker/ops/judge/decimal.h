/* Compares decimal numbers as they are written, so that no rounding decides a verdict. */
#pragma once

#include <stdbool.h>

/*
 * Whether both are decimal numbers that differ by at most `tolerance`, or by that times `expected`. "nan",
 * "inf" and "0x10" are not decimal. The tolerance is read as its shortest decimal, so 0.1 is one tenth.
 */
bool decimal_is_within(const char *actual, const char *expected, double tolerance);
