/* Lets `open(__file__)` and the like find the job's code, although no file has that path. */
#pragma once

#include "worker/guest/startup/python/cpython.h"

/*
 * wrap_reader(function, paths) returns a function like that built-in one. Where its first argument is
 * paths[1] and no such file exists, it tries again with paths[0]. It is written in C so that it is in no
 * traceback.
 */
PyObject *wrap_reader(PyObject *module, PyObject *arguments);
