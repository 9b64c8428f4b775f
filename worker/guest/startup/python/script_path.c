#include "worker/guest/startup/python/script_path.h"

#include "worker/guest/startup/python/ring_writer.h"

/* These are looked up beforehand, so that a warm job need not do it. */
static PyObject *main_globals, *rename_code, *file_name, *code_name;

int script_path_prepare(void)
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

enum {
    STABLE_ABI_VERSION = 3,
};

/* The state of the wrapper's `self`. Only where that is a module does a wrapper pickle as a function. */
struct wrapped_reader {
    PyMethodDef definition;
    PyObject *real, *paths;
};

/* Keeps the exception that is set. */
static bool has_apparent_path(const struct wrapped_reader *reader, PyObject *arguments)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    AUTO_OBJECT PyObject *path = PyOS_FSPath(PyTuple_GetItem(arguments, 0));
    const bool is_apparent = path && path->type != &PyBytes_Type &&
                             PyObject_RichCompareBool(path, PyList_GetItem(reader->paths, 1), Py_EQ) == 1;
    PyErr_Restore(type, value, traceback);
    return is_apparent;
}

static PyObject *call_reader(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    const struct wrapped_reader *reader = PyModule_GetState(self);
    PyObject *result = PyObject_Call(reader->real, arguments, keywords);
    const ssize_t count = PyTuple_Size(arguments);
    if (result || count == 0 || !PyErr_ExceptionMatches(PyExc_FileNotFoundError) ||
        !has_apparent_path(reader, arguments))
        return result;
    PyErr_Clear();
    AUTO_OBJECT PyObject *source = PyTuple_Pack(1, PyList_GetItem(reader->paths, 0));
    AUTO_OBJECT PyObject *others = source ? PyTuple_GetSlice(arguments, 1, count) : NULL;
    AUTO_OBJECT PyObject *redirected = others ? PySequence_Concat(source, others) : NULL;
    return redirected ? PyObject_Call(reader->real, redirected, keywords) : NULL;
}

PyObject *wrap_reader(UNUSED PyObject *module, PyObject *arguments)
{
    static PyModuleDef holder = {
        .head.reference_count = 1, .name = "reader", .size = sizeof(struct wrapped_reader)};
    PyObject *real, *paths;
    if (!PyArg_ParseTuple(arguments, "OO", &real, &paths))
        return NULL;
    AUTO_OBJECT PyObject *module_name = PyObject_GetAttrString(real, "__module__");
    /* `self` is never freed, since the wrapper reads its definition until the wrapper is gone. */
    PyObject *self = module_name ? PyModule_Create2(&holder, STABLE_ABI_VERSION) : NULL;
    if (!self)
        return NULL;

    const PyMethodDef *original = ((PyCFunctionObject *)real)->definition;
    struct wrapped_reader *reader = PyModule_GetState(self);
    *reader = (struct wrapped_reader){
        {original->name, call_reader, METH_VARARGS | METH_KEYWORDS, original->doc}, real, paths};
    Py_IncRef(real);
    Py_IncRef(paths);
    return PyCFunction_NewEx(&reader->definition, self, module_name);
}
