/* What Python needs in order to describe a call to dense.c, and to make one itself. */
#include "python.h"

#include "dense.h"

#define WORD ((Py_ssize_t)sizeof(int64_t))

PyObject *gs_publish_kernel(PyObject *self, PyObject *key) {
    int64_t number = PyLong_AsLongLong(key);
    if (number == -1 && PyErr_Occurred()) return NULL;
    if (gs_publish(number, ((gs_kernel_object *)self)->variants) < 0) return PyErr_NoMemory();
    Py_RETURN_NONE;
}

/* With room for the zero that ends a string. */
static Py_ssize_t words_for(PyObject *value) {
    return PyBytes_Check(value) ? PyBytes_GET_SIZE(value) / WORD + 1 : 0;
}

PyObject *gs_pack_attributes(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    const gs_kernel *kernel = gs_pick_variant((gs_kernel_object *)self, count ? args[0] : Py_None);
    if (!kernel) return NULL;
    args++, count--;
    if ((size_t)count != strlen(kernel->attributes))
        return PyErr_Format(PyExc_TypeError, "wrong arguments for the kernel %s", kernel->name);
    Py_ssize_t length = count;
    for (Py_ssize_t k = 0; k < count; k++) length += words_for(args[k]);
    gs_scalar *words = PyMem_Calloc(length, WORD);
    if (!words) return PyErr_NoMemory();
    PyObject *packed = NULL;
    if (gs_read_attributes(kernel, args, words) == 0) {
        for (Py_ssize_t k = 0, offset = count; k < count; offset += words_for(args[k++])) {
            if (!PyBytes_Check(args[k])) continue;
            memcpy(words + offset, words[k].pointer, PyBytes_GET_SIZE(args[k]));
            words[k].integer = offset;
        }
        packed = Py_BuildValue("iy#", (int)kernel->dtype, (char *)words, length * WORD);
    }
    PyMem_Free(words);
    return packed;
}

PyObject *gs_call_dense(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *words, *problem;
    Py_ssize_t bytes;
    PyObject *given;
    if (!PyArg_ParseTuple(args, "y#O!", &words, &bytes, &PyTuple_Type, &given)) return NULL;
    int count = (int)PyTuple_GET_SIZE(given);
    gs_dense arrays[count + 1];
    for (int k = 0; k < count; k++) {
        PyArrayObject *array = (PyArrayObject *)PyTuple_GET_ITEM(given, k);
        if (!PyArray_Check(array) || !PyArray_ISCARRAY_RO(array) ||
            gs_dtype_of(PyArray_DESCR(array)) < 0)
            return PyErr_Format(PyExc_TypeError, "expected row-major arrays of the kernels' dtypes");
        arrays[k] = (gs_dense){PyArray_BYTES(array), gs_dtype_of(PyArray_DESCR(array)),
                               PyArray_NDIM(array), (const int64_t *)PyArray_DIMS(array)};
    }
    Py_BEGIN_ALLOW_THREADS
    problem = gs_run_dense((const int64_t *)words, bytes / WORD, arrays, count);
    Py_END_ALLOW_THREADS
    if (problem) return PyErr_Format(PyExc_ValueError, "%s", problem);
    Py_RETURN_NONE;
}
