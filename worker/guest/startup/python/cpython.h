/*
 * What the module uses of CPython. It is declared here, so that the build needs no Python and one library
 * fits each version. The structures are those of the stable ABI.
 */
#pragma once

#include "common/base/cleanup.h"

#include <sys/types.h>

typedef struct PyObject {
    ssize_t reference_count;
    struct PyObject *type;
} PyObject;

typedef struct {
    const char *name;
    void *function;
    int flags;
    const char *doc;
} PyMethodDef;

typedef struct {
    PyObject head;
    void *init;
    ssize_t index;
    PyObject *copy;
    const char *name, *doc;
    ssize_t size;
    PyMethodDef *methods;
    void *slots, *traverse, *clear, *free;
} PyModuleDef;

typedef struct {
    void *data;
    PyObject *object;
    ssize_t size, item_size;
    int is_read_only, dimensions;
    void *format, *shape, *strides, *suboffsets, *internal;
} Py_buffer;

enum {
    PyBUF_SIMPLE = 0,
    METH_VARARGS = 1,
    METH_KEYWORDS = 2,
    METH_NOARGS = 4,
    METH_O = 8,
    Py_EQ = 2,
    Py_file_input = 257,
};

extern PyObject PyBytes_Type, PyUnicode_Type, _Py_NoneStruct, _Py_TrueStruct;
extern PyObject *PyExc_FileNotFoundError;

void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object); /* takes NULL too */
PyObject *Py_CompileString(const char *text, const char *path, int start);
int PyArg_ParseTuple(PyObject *arguments, const char *format, ...);
void PyBuffer_Release(Py_buffer *view);
PyObject *PyCFunction_NewEx(PyMethodDef *definition, PyObject *self, PyObject *module_name);
PyObject *PyDict_GetItemString(PyObject *dict, const char *key);
PyObject *PyDict_New(void);
int PyDict_SetItem(PyObject *dict, PyObject *key, PyObject *value);
int PyDict_SetItemString(PyObject *dict, const char *key, PyObject *value);
void PyErr_Clear(void);
int PyErr_ExceptionMatches(PyObject *type);
void PyErr_Fetch(PyObject **type, PyObject **value, PyObject **traceback);
void PyErr_Restore(PyObject *type, PyObject *value, PyObject *traceback);
PyObject *PyErr_SetImportError(PyObject *message, PyObject *name, PyObject *path);
PyObject *PyEval_EvalCode(PyObject *code, PyObject *globals, PyObject *locals);
PyObject *PyEval_GetBuiltins(void);
PyObject *PyEval_GetGlobals(void);
void PyEval_RestoreThread(void *thread);
void *PyEval_SaveThread(void);
PyObject *PyImport_AddModule(const char *name);
PyObject *PyList_GetItem(PyObject *list, ssize_t index);
ssize_t PyLong_AsSsize_t(PyObject *number);
PyObject *PyLong_FromSsize_t(ssize_t number);
int PyModule_AddFunctions(PyObject *module, PyMethodDef *functions);
PyObject *PyModule_Create2(PyModuleDef *definition, int api_version);
PyObject *PyModule_GetDict(PyObject *module);
void *PyModule_GetState(PyObject *module);
PyObject *PyObject_Call(PyObject *callable, PyObject *arguments, PyObject *keywords);
PyObject *PyObject_CallFunctionObjArgs(PyObject *callable, ...);
PyObject *PyObject_GetAttr(PyObject *object, PyObject *name);
PyObject *PyObject_GetAttrString(PyObject *object, const char *name);
int PyObject_GetBuffer(PyObject *object, Py_buffer *view, int flags);
int PyObject_RichCompareBool(PyObject *left, PyObject *right, int operation);
int PyObject_SetAttrString(PyObject *object, const char *name, PyObject *value);
PyObject *PyOS_FSPath(PyObject *path);
PyObject *PySequence_Concat(PyObject *left, PyObject *right);
PyObject *PySys_GetObject(const char *name);
PyObject *PyTuple_GetItem(PyObject *tuple, ssize_t index);
PyObject *PyTuple_GetSlice(PyObject *tuple, ssize_t start, ssize_t end);
PyObject *PyTuple_Pack(ssize_t count, ...);
ssize_t PyTuple_Size(PyObject *tuple);
const char *PyUnicode_AsUTF8AndSize(PyObject *text, ssize_t *size);
int PyUnicode_CompareWithASCIIString(PyObject *text, const char *other);
ssize_t PyUnicode_GetLength(PyObject *text);
PyObject *PyUnicode_InternFromString(const char *text);

/* These two are outside the stable ABI, but the same from 3.8 to 3.14. The structure is only the start. */
void PyEval_SetProfile(int (*function)(PyObject *, PyObject *, int, PyObject *), PyObject *context);

typedef struct {
    PyObject head;
    PyMethodDef *definition;
} PyCFunctionObject;

static inline void object_release(PyObject **object)
{
    Py_DecRef(*object);
}

#define AUTO_OBJECT CLEANUP(object_release)

static inline PyObject *new_none(void)
{
    Py_IncRef(&_Py_NoneStruct);
    return &_Py_NoneStruct;
}
