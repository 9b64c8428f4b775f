/* Steps in between the compiling of the job's code and its first line, as a profile function that runs once.
 */
#pragma once

#include "worker/guest/startup/python/cpython.h"

/*
 * before_first_line(paths, callback). When that moment comes, this takes the output ring, calls `callback`
 * unless it is None, and gives the code paths[1] as its `__file__` and as its name in tracebacks.
 */
PyObject *before_first_line(PyObject *module, PyObject *arguments);

/* Call it first. Returns 0, or -1 with an exception. */
int script_path_prepare(void);

/*
 * wrap_reader(function, paths) wraps a built-in such as open(). If the first argument is paths[1] and no such
 * file exists, the wrapper tries paths[0]. It is written in C so that no traceback shows it.
 */
PyObject *wrap_reader(PyObject *module, PyObject *arguments);
