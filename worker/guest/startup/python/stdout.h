/* Sends what Python writes to its unbuffered standard output through the ring, where that is possible. */
#pragma once

#include "worker/guest/startup/python/cpython.h"

/*
 * wrap_stdout(text, file) takes sys.stdout and its FileIO. They stay the same objects, of the same
 * types, and get attributes that hide some of their methods.
 */
PyObject *wrap_stdout(PyObject *module, PyObject *arguments);
