#include "worker/guest/startup/python/stdout.h"

#include "worker/guest/channel/output_ring.h"
#include "worker/guest/startup/python/ring_writer.h"

enum method {
    FILE_WRITE,
    FILE_FLUSH,
    FILE_CLOSE,
    TEXT_WRITE,
    TEXT_RECONFIGURE,
    TEXT_DETACH,
    METHOD_COUNT,
};

static PyObject *real[METHOD_COUNT]; /* bound methods */

/* The text stream would only encode in UTF-8 and pass the bytes on, so that step can be left out. */
static bool is_text_plain;

static bool writes_utf8_through(PyObject *text)
{
    AUTO_OBJECT PyObject *encoding = PyObject_GetAttrString(text, "encoding");
    AUTO_OBJECT PyObject *through = encoding ? PyObject_GetAttrString(text, "write_through") : NULL;
    PyErr_Clear();
    return through == &_Py_TrueStruct && PyUnicode_CompareWithASCIIString(encoding, "utf-8") == 0;
}

static PyObject *write_file(UNUSED PyObject *self, PyObject *data)
{
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    const bool is_appended = ring_writer_append(view.data, (size_t)view.size);
    const ssize_t size = view.size;
    PyBuffer_Release(&view);
    if (is_appended)
        return PyLong_FromSsize_t(size);
    PyObject *written = PyObject_CallFunctionObjArgs(real[FILE_WRITE], data, NULL);
    ring_writer_count_direct(written && written != &_Py_NoneStruct ? (size_t)PyLong_AsSsize_t(written) : 0);
    return written;
}

static PyObject *flush_file(UNUSED PyObject *self, UNUSED PyObject *nothing)
{
    ring_writer_flush();
    return PyObject_CallFunctionObjArgs(real[FILE_FLUSH], NULL);
}

static PyObject *close_file(UNUSED PyObject *self, UNUSED PyObject *nothing)
{
    ring_writer_close();
    return PyObject_CallFunctionObjArgs(real[FILE_CLOSE], NULL);
}

static PyObject *write_text(UNUSED PyObject *self, PyObject *text)
{
    /* A string keeps its UTF-8 form once asked for it, which must not double a large one. */
    if (is_text_plain && text->type == &PyUnicode_Type && PyUnicode_GetLength(text) <= OUTPUT_RING_BYTES) {
        ssize_t size;
        const char *bytes = PyUnicode_AsUTF8AndSize(text, &size);
        if (!bytes)
            PyErr_Clear(); /* The stream decides what becomes of a lone surrogate. */
        else if (ring_writer_append(bytes, (size_t)size))
            return PyLong_FromSsize_t(PyUnicode_GetLength(text));
    }
    return PyObject_CallFunctionObjArgs(real[TEXT_WRITE], text, NULL);
}

static PyObject *reconfigure_text(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    PyObject *result = PyObject_Call(real[TEXT_RECONFIGURE], arguments, keywords);
    const bool sets_newline = keywords && PyDict_GetItemString(keywords, "newline");
    is_text_plain = is_text_plain && result && !sets_newline && writes_utf8_through(self);
    return result;
}

static PyObject *detach_text(UNUSED PyObject *self, UNUSED PyObject *nothing)
{
    is_text_plain = false;
    return PyObject_CallFunctionObjArgs(real[TEXT_DETACH], NULL);
}

PyObject *wrap_stdout(UNUSED PyObject *module, PyObject *arguments)
{
    static PyMethodDef methods[METHOD_COUNT] = {
        [FILE_WRITE] = {"write", write_file, METH_O, NULL},
        [FILE_FLUSH] = {"flush", flush_file, METH_NOARGS, NULL},
        [FILE_CLOSE] = {"close", close_file, METH_NOARGS, NULL},
        [TEXT_WRITE] = {"write", write_text, METH_O, NULL},
        [TEXT_RECONFIGURE] = {"reconfigure", reconfigure_text, METH_VARARGS | METH_KEYWORDS, NULL},
        [TEXT_DETACH] = {"detach", detach_text, METH_NOARGS, NULL},
    };
    PyObject *text, *file;
    if (!PyArg_ParseTuple(arguments, "OO", &text, &file))
        return NULL;
    is_text_plain = writes_utf8_through(text);
    for (int i = 0; i < METHOD_COUNT; i++) {
        PyObject *stream = i < TEXT_WRITE ? file : text;
        real[i] = PyObject_GetAttrString(stream, methods[i].name);
        AUTO_OBJECT PyObject *wrapper = real[i] ? PyCFunction_NewEx(&methods[i], stream, NULL) : NULL;
        if (!wrapper || PyObject_SetAttrString(stream, methods[i].name, wrapper) < 0)
            return NULL;
    }
    return new_none();
}
