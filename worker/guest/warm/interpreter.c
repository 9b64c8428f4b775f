#include "worker/guest/warm/interpreter.h"

#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/types.h>
#include <unistd.h>

/* Declared here, so that the build needs no Python and one library fits each version. */
typedef struct PyObject PyObject;
extern PyObject *PyExc_KeyboardInterrupt;
int PyGILState_Ensure(void);
void PyOS_BeforeFork(void);
void PyOS_AfterFork_Parent(void);
void PyOS_AfterFork_Child(void);
PyObject *Py_CompileString(const char *text, const char *path, int start);
PyObject *PyEval_EvalCode(PyObject *code, PyObject *globals, PyObject *locals);
PyObject *PyEval_GetBuiltins(void);
PyObject *PyDict_New(void);
PyObject *PyDict_GetItemString(PyObject *dict, const char *key);
int PyDict_SetItemString(PyObject *dict, const char *key, PyObject *value);
PyObject *PyBytes_FromStringAndSize(const char *bytes, ssize_t size);
PyObject *PyObject_CallFunctionObjArgs(PyObject *callable, ...);
int PyObject_IsTrue(PyObject *object);
PyObject *PySys_GetObject(const char *name);
int PyRun_SimpleFileExFlags(FILE *file, const char *path, int closes, void *flags);
void *PyObject_Malloc(size_t size);
void PyErr_Print(void);
void PyErr_Clear(void);
int Py_FinalizeEx(void);

extern const char warm_template[];

enum {
    FILE_INPUT = 257,
    EXIT_CANNOT_FLUSH = 120,
    SIZE_CLASS_BYTES = 16, /* of Python's allocator */
    LARGEST_SIZE_CLASS = 512,
    PAGE_BYTES = 4096,
    MAX_FILLED_BLOCKS = 1 << 16,
};

/* Under this name, tracebacks and warnings skip template.py's frames, like the import system's. */
#define TEMPLATE_PATH "<frozen importlib._bootstrap>"

static PyObject *is_outdated, *resume, *leaves_nothing_to_finalize, *tracers[2];
static bool has_only_common_modules;

/* `argument` may be NULL. An exception stays set. */
static bool call_is_true(PyObject *function, PyObject *argument)
{
    PyObject *answer = PyObject_CallFunctionObjArgs(function, argument, NULL);
    return answer && PyObject_IsTrue(answer) == 1;
}

static PyObject *bytes_of(struct slice text)
{
    return PyBytes_FromStringAndSize(text.data, (ssize_t)text.size);
}

/* Takes the free blocks of one size, until a page's worth come in a row. */
static void fill_holes(void *(*allocate)(size_t), size_t size, size_t stride)
{
    uintptr_t last = 0;
    for (size_t count = 0, run = 0; run < PAGE_BYTES && count < MAX_FILLED_BLOCKS; count++) {
        const uintptr_t block = (uintptr_t)allocate(size);
        run = block == last + stride ? run + stride : 0;
        last = block;
    }
}

/* A fork would otherwise scatter its new objects over the template's pages, and copy each of those. */
static void fill_heaps(void)
{
    for (size_t size = SIZE_CLASS_BYTES; size <= LARGEST_SIZE_CLASS; size += SIZE_CLASS_BYTES)
        fill_holes(PyObject_Malloc, size, size);
    fill_holes(malloc, LARGEST_SIZE_CLASS, LARGEST_SIZE_CLASS + SIZE_CLASS_BYTES);
}

bool interpreter_prepare(const char *modules)
{
    PyGILState_Ensure();
    PyObject *globals = PyDict_New(), *code = Py_CompileString(warm_template, TEMPLATE_PATH, FILE_INPUT);
    if (!globals || !code || PyDict_SetItemString(globals, "__builtins__", PyEval_GetBuiltins()) < 0 ||
        !PyEval_EvalCode(code, globals, globals) ||
        !call_is_true(PyDict_GetItemString(globals, "prepare"), bytes_of(slice_of(modules)))) {
        PyErr_Print();
        return false;
    }
    is_outdated = PyDict_GetItemString(globals, "is_outdated");
    resume = PyDict_GetItemString(globals, "resume");
    leaves_nothing_to_finalize = PyDict_GetItemString(globals, "leaves_nothing_to_finalize");
    tracers[0] = PyDict_GetItemString(globals, "gettrace");
    tracers[1] = PyDict_GetItemString(globals, "getprofile");
    has_only_common_modules = !*modules;
    fill_heaps();
    return true;
}

bool interpreter_is_outdated(void)
{
    return call_is_true(is_outdated, NULL);
}

void interpreter_before_fork(void)
{
    PyOS_BeforeFork();
}

void interpreter_after_fork(void)
{
    PyOS_AfterFork_Parent();
}

bool interpreter_resume(struct slice arguments)
{
    PyOS_AfterFork_Child();
    return call_is_true(resume, bytes_of(arguments));
}

/* Freeing every object would copy most of the template's pages, and cost more than a short job does. */
static bool may_skip_finalizing(void)
{
    bool may = !call_is_true(tracers[0], NULL) && !call_is_true(tracers[1], NULL) &&
               call_is_true(leaves_nothing_to_finalize, NULL);
    PyErr_Clear();
    return may;
}

void interpreter_run(FILE *script, const char *path)
{
    /* On SystemExit, this call finalizes and exits by itself. */
    int code = PyRun_SimpleFileExFlags(script, path, true, NULL) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    bool was_interrupted = code != EXIT_SUCCESS && PySys_GetObject("last_type") == PyExc_KeyboardInterrupt;
    const bool skips = may_skip_finalizing();
    if (!skips && Py_FinalizeEx() < 0)
        code = EXIT_CANNOT_FLUSH;
    if (was_interrupted) {
        signal(SIGINT, SIG_DFL);
        kill(getpid(), SIGINT);
        code = 128 + SIGINT;
    }
    /* The common modules' C libraries have nothing to do at exit either. */
    if (skips && has_only_common_modules)
        _exit(code);
    exit(code);
}
