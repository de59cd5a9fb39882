/* Lets go of the GIL for a kernel, and runs Python's signal handlers between its blocks.
 * A handler that raises, as that of Ctrl-C does, stops the kernel. Any other lets it go on. */
#include "python.h"

#include <unistd.h>

/* Python runs handlers on this thread only. */
static unsigned long main_thread;
static pid_t process;

static void follow_fork(void) {
    main_thread = PyThread_get_thread_ident();
    process = getpid();
}

int gs_start_signals(void) {
    PyObject *threading = PyImport_ImportModule("threading");
    PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    if (ident) main_thread = PyLong_AsUnsignedLong(ident);
    Py_XDECREF(ident);
    Py_XDECREF(thread);
    Py_XDECREF(threading);
    process = getpid();
    pthread_atfork(NULL, NULL, follow_fork);
    return PyErr_Occurred() ? -1 : 0;
}

static bool handler_raises(gs_watch *watch) {
    gs_released_gil *gil = (gs_released_gil *)watch;
    pid_t before = process;
    PyEval_RestoreThread(gil->state);
    if (PyErr_CheckSignals() == 0 && process != before)
        PyErr_SetString(PyExc_RuntimeError, "a signal handler forked during a kernel, which the "
                                            "child cannot finish; fork outside the handler");
    bool raised = PyErr_Occurred();
    PyEval_SaveThread();
    return raised;
}

gs_watch *gs_release_gil(gs_released_gil *gil, bool may_stop) {
    *gil = (gs_released_gil){{handler_raises, pthread_self()}, PyEval_SaveThread()};
    return may_stop && PyThread_get_thread_ident() == main_thread ? &gil->watch : NULL;
}

int gs_restore_gil(gs_released_gil *gil) {
    PyEval_RestoreThread(gil->state);
    return gil->watch.stopped ? -1 : 0;
}
