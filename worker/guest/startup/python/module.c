/*
 * Each Python of a job imports this library as `sitecustomize`, since it is first on PYTHONPATH. It makes the
 * module `_sandq`, whose body is module.py, and then imports any other `sitecustomize`. It is in C because
 * the first import of source code costs an interpreter milliseconds. A Python that cannot load it runs the
 * job without.
 */
#include "worker/guest/startup/python/script_path.h"
#include "worker/guest/startup/python/stdout.h"

#include <stdbool.h>
#include <string.h>

enum {
    OLDEST_VERSION = 0x03080000, /* before it, sys.argv is not yet set */
};

extern const char module_body[], import_next[];

/* A build without the GIL lays its objects out differently. */
static bool is_supported(void)
{
    PyObject *version = PySys_GetObject("hexversion"), *flags = PySys_GetObject("abiflags");
    const char *letters = flags ? PyUnicode_AsUTF8AndSize(flags, NULL) : NULL;
    return version && letters && PyLong_AsSsize_t(version) >= OLDEST_VERSION && !strchr(letters, 't');
}

/* This and the next return 0, or -1 with an exception. */
static int run(const char *source, PyObject *globals)
{
    if (!globals || PyDict_SetItemString(globals, "__builtins__", PyEval_GetBuiltins()) < 0)
        return -1;
    AUTO_OBJECT PyObject *code = Py_CompileString(source, "<frozen _sandq>", Py_file_input);
    AUTO_OBJECT PyObject *result = code ? PyEval_EvalCode(code, globals, globals) : NULL;
    return result ? 0 : -1;
}

static int make_module(void)
{
    static PyMethodDef methods[] = {
        {"wrap_reader", wrap_reader, METH_VARARGS, NULL},
        {"wrap_stdout", wrap_stdout, METH_VARARGS, NULL},
        {"before_first_line", before_first_line, METH_VARARGS, NULL},
        {0},
    };
    PyObject *module = PyImport_AddModule("_sandq");
    if (!module || PyModule_AddFunctions(module, methods) < 0 || script_path_prepare() < 0)
        return -1;
    return run(module_body, PyModule_GetDict(module));
}

__attribute__((visibility("default"))) PyObject *PyInit_sitecustomize(void);

PyObject *PyInit_sitecustomize(void)
{
    /* A subinterpreter imports it again, and from 3.13 on that calls this in the main interpreter. */
    static bool has_run;
    if (TAKE_AND_LEAVE(has_run, true)) {
        AUTO_OBJECT PyObject *name = PyUnicode_InternFromString("sitecustomize");
        return name ? PyErr_SetImportError(name, name, NULL) : NULL;
    }
    if (is_supported() && make_module() < 0)
        return NULL;
    AUTO_OBJECT PyObject *globals = PyDict_New();
    run(import_next, globals);
    return NULL;
}
