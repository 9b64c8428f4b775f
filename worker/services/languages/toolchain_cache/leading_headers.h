/* The standard headers that C++ code includes before it does anything else, which can be compiled without it.
 */
#pragma once

#include "common/base/slice.h"

#define ALL_HEADERS "bits/stdc++.h\n"

/*
 * Their names in order, a line each, as a new string; just ALL_HEADERS if that is the first. NULL if there
 * are none, or only C's, which take no time. Safe on any bytes.
 */
char *leading_headers_of(struct slice code);
