/* Makes a job's code seem to be at paths[1], in its working directory, although it is at paths[0]. */
#pragma once

#include "worker/guest/startup/python/cpython.h"

/*
 * before_first_line(paths, callback) sets a profile function that runs once, before the code's first line. It
 * opens the output ring, calls `callback` unless that is None, and makes paths[1] the code's `__file__` and
 * its name in tracebacks.
 */
PyObject *before_first_line(PyObject *module, PyObject *arguments);

/* Call it first. Returns 0, or -1 with an exception. */
int script_path_prepare(void);

/*
 * wrap_reader(function, paths) wraps a built-in such as open(). If the first argument is paths[1] and no such
 * file exists, the wrapper tries paths[0]. It is written in C so that no traceback shows it.
 */
PyObject *wrap_reader(PyObject *module, PyObject *arguments);
