/* Finds the standard headers that C++ code includes first, which can be precompiled without the code. */
#pragma once

#include "common/base/slice.h"

#define ALL_HEADERS "bits/stdc++.h\n"

/*
 * Returns the headers' names as a new string, a line each, or just ALL_HEADERS if that comes first. NULL if
 * there are none, or only C's, which compile quickly. The code may be any bytes.
 */
char *leading_headers_of(struct slice code);
