/* A kernel as a Python object. `Kernel` in native.py documents its methods. */
#include "python.h"

#include <stddef.h>

#include "dense.h"

#define WORD ((Py_ssize_t)sizeof(int64_t))

static PyObject *call_kernel(PyObject *self, PyObject *const *args, size_t count,
                             PyObject *keywords) {
    return gs_call(self, NULL, args, PyVectorcall_NARGS(count), keywords);
}

static PyObject *call_into(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    if (count < 1 || !PyTuple_Check(args[0]))
        return PyErr_Format(PyExc_TypeError, "into() takes a tuple of targets first");
    return gs_call(self, args[0], args + 1, count - 1, NULL);
}

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    const gs_kernel *const *variants = ((gs_kernel_object *)self)->variants, *kernel = NULL;
    char is_compiled[GS_T_DATA];
    for (int dtype = 0; dtype < GS_T_DATA; dtype++)
        if ((is_compiled[dtype] = variants[dtype] != NULL)) kernel = variants[dtype];
    PyObject *slots = PyList_New(kernel->slot_count), *lengths = PyList_New(kernel->length_count);
    for (int k = 0; slots && k < kernel->slot_count && !PyErr_Occurred(); k++) {
        const gs_slot *slot = &kernel->slots[k];
        npy_intp core[slot->rank + 1];
        for (int axis = 0; axis < slot->rank; axis++) core[axis] = slot->core[axis];
        PyList_SET_ITEM(slots, k,
                        Py_BuildValue("siiiiiN", slot->name, slot->role, slot->level, slot->dtype,
                                      slot->combine, slot->argument,
                                      PyArray_IntTupleFromIntp(slot->rank, core)));
    }
    for (int k = 0; lengths && k < kernel->length_count && !PyErr_Occurred(); k++) {
        const gs_length *length = &kernel->lengths[k];
        PyList_SET_ITEM(lengths, k, Py_BuildValue("sLi", length->name, (long long)length->fixed,
                                                  length->attribute));
    }
    PyObject *fields = Py_BuildValue("si(iiii)y#NN", kernel->op, kernel->attribute_count,
                                     kernel->reduces, kernel->recurs, kernel->body != NULL,
                                     kernel->program != NULL, is_compiled, (Py_ssize_t)GS_T_DATA,
                                     slots, lengths);
    if (PyErr_Occurred()) Py_CLEAR(fields);
    return fields;
}

static PyObject *publish(PyObject *self, PyObject *key) {
    int64_t number = PyLong_AsLongLong(key);
    if (number == -1 && PyErr_Occurred()) return NULL;
    if (gs_publish(number, ((gs_kernel_object *)self)->variants) < 0) return PyErr_NoMemory();
    Py_RETURN_NONE;
}

/* With room for the zero that ends a string. */
static Py_ssize_t words_for(PyObject *value) {
    return PyBytes_Check(value) ? PyBytes_GET_SIZE(value) / WORD + 1 : 0;
}

static PyObject *pack(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    const gs_kernel *kernel = gs_pick_variant((gs_kernel_object *)self, count ? args[0] : Py_None);
    if (!kernel) return NULL;
    args++, count--;
    if (count != kernel->attribute_count)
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

static PyMethodDef methods[] = {
    {"describe", describe, METH_NOARGS, NULL},
    {"into", (PyCFunction)(void (*)(void))call_into, METH_FASTCALL, NULL},
    {"pack", (PyCFunction)(void (*)(void))pack, METH_FASTCALL, NULL},
    {"publish", publish, METH_O, NULL},
    {0}};

PyTypeObject gs_kernel_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "gradsmith_runtime.Kernel",
    .tp_basicsize = sizeof(gs_kernel_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(gs_kernel_object, call),
    .tp_call = PyVectorcall_Call,
    .tp_methods = methods};

PyObject *gs_wrap_kernels(PyObject *Py_UNUSED(module), PyObject *address) {
    const gs_kernel *const *table = PyLong_AsVoidPtr(address);
    PyObject *by_name = table ? PyDict_New() : NULL;
    for (; by_name && *table; table++) {
        gs_kernel_object *object = (gs_kernel_object *)PyDict_GetItemString(by_name, (*table)->name);
        if (!object) {
            object = (gs_kernel_object *)PyType_GenericAlloc(&gs_kernel_type, 0);
            int failed = !object || PyDict_SetItemString(by_name, (*table)->name, (PyObject *)object);
            Py_XDECREF(object);
            if (failed) {
                Py_DECREF(by_name);
                return NULL;
            }
            object->call = call_kernel;
        }
        object->variants[(*table)->dtype] = *table;
    }
    return by_name;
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
            gs_stored_dtype_of(PyArray_DESCR(array)) < 0)
            return PyErr_Format(PyExc_TypeError, "expected row-major arrays of the kernels' dtypes");
        arrays[k] = (gs_dense){PyArray_BYTES(array), gs_stored_dtype_of(PyArray_DESCR(array)),
                               PyArray_NDIM(array), (const int64_t *)PyArray_DIMS(array)};
    }
    Py_BEGIN_ALLOW_THREADS
    problem = gs_run_dense((const int64_t *)words, bytes / WORD, arrays, count);
    Py_END_ALLOW_THREADS
    if (problem) return PyErr_Format(PyExc_ValueError, "%s", problem);
    Py_RETURN_NONE;
}
