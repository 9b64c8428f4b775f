#include "worker/guest/startup/python/first_line.h"

#include "worker/guest/startup/python/ring_writer.h"

#include <stddef.h>

/* Looked up beforehand, so that a warm job need not do it. */
static PyObject *main_globals, *rename_code, *file_name, *code_name;

int first_line_prepare(void)
{
    PyObject *main = PyImport_AddModule("__main__"), *imp = PyImport_AddModule("_imp");
    if (!main || !imp)
        return -1;
    main_globals = PyModule_GetDict(main);
    file_name = PyUnicode_InternFromString("__file__");
    code_name = PyUnicode_InternFromString("f_code");
    rename_code = PyObject_GetAttrString(imp, "_fix_co_filename");
    return file_name && code_name && rename_code ? 0 : -1;
}

static int on_event(PyObject *arguments, PyObject *frame, UNUSED int event, UNUSED PyObject *detail)
{
    if (PyEval_GetGlobals() != main_globals)
        return 0;
    Py_IncRef(arguments);
    AUTO_OBJECT PyObject *kept = arguments;
    PyEval_SetProfile(NULL, NULL);
    ring_writer_open();

    PyObject *callback = PyTuple_GetItem(kept, 1);
    AUTO_OBJECT PyObject *called =
        callback == &_Py_NoneStruct ? new_none() : PyObject_CallFunctionObjArgs(callback, NULL);
    if (!called)
        return -1;
    PyObject *path = PyList_GetItem(PyTuple_GetItem(kept, 0), 1);
    AUTO_OBJECT PyObject *code = PyObject_GetAttr(frame, code_name);
    AUTO_OBJECT PyObject *renamed = code ? PyObject_CallFunctionObjArgs(rename_code, code, path, NULL) : NULL;
    return renamed ? PyDict_SetItem(main_globals, file_name, path) : -1;
}

PyObject *before_first_line(UNUSED PyObject *module, PyObject *arguments)
{
    PyEval_SetProfile(on_event, arguments);
    return new_none();
}
