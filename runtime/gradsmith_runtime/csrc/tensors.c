/* The two things that every op does with Tensor objects, which in Python would cost more than a
 * small kernel: making one, and seeing that the arguments need no promotion. */
#include "python.h"

#include <structmember.h>

static PyTypeObject *tensor_type;
static PyObject *storage_type, *promote_in_python;
static Py_ssize_t data_offset, storage_offset;

#define SLOT(tensor, offset) (*(PyObject **)((char *)(tensor) + (offset)))

static PyObject *new_tensor(PyObject *array) {
    PyObject *storage = PyObject_CallNoArgs(storage_type);
    PyObject *tensor = storage ? tensor_type->tp_alloc(tensor_type, 0) : NULL;
    if (!tensor) {
        Py_XDECREF(storage);
        return NULL;
    }
    SLOT(tensor, data_offset) = Py_NewRef(array);
    SLOT(tensor, storage_offset) = storage;
    for (const PyMemberDef *slot = tensor_type->tp_members; slot->name; slot++)
        if (!SLOT(tensor, slot->offset)) SLOT(tensor, slot->offset) = Py_NewRef(Py_None);
    return tensor;
}

PyObject *gs_adopt(PyObject *Py_UNUSED(module), PyObject *array) { return new_tensor(array); }

static bool is_number(PyObject *value) { return PyFloat_CheckExact(value) || PyLong_CheckExact(value); }

static PyObject *number_as_tensor(PyObject *number, gs_dtype dtype) {
    double value = PyFloat_AsDouble(number);
    PyObject *array = value == -1 && PyErr_Occurred() ? NULL : gs_new_array(dtype, 0, NULL, NULL);
    if (!array) return NULL;
    void *data = PyArray_DATA((PyArrayObject *)array);
    if (dtype == GS_FLOAT32_DATA)
        *(float *)data = (float)value;
    else
        *(double *)data = value;
    Py_SETREF(array, new_tensor(array));
    return array;
}

static bool is_optional(PyObject *name) {
    Py_ssize_t length = PyUnicode_Check(name) ? PyUnicode_GET_LENGTH(name) : 0;
    return length && PyUnicode_READ_CHAR(name, length - 1) == '?';
}

/* The dtype that all the tensors have, if it is allowed and the other values can take it. */
static PyArray_Descr *shared_dtype(PyObject *names, PyObject *dtypes, PyObject *const *values) {
    PyArray_Descr *shared = NULL;
    bool has_numbers = false;
    for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(names); k++) {
        if (PyObject_TypeCheck(values[k], tensor_type)) {
            PyObject *data = SLOT(values[k], data_offset);
            if (!data || !PyArray_Check(data)) return NULL;
            if (shared && shared != PyArray_DESCR((PyArrayObject *)data)) return NULL;
            shared = PyArray_DESCR((PyArrayObject *)data);
        } else if (is_number(values[k])) {
            has_numbers = true;
        } else if (values[k] != Py_None || !is_optional(PyTuple_GET_ITEM(names, k))) {
            return NULL;
        }
    }
    if (!shared || (has_numbers && gs_dtype_of(shared) < GS_FLOAT32_DATA)) return NULL;
    for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(dtypes); k++)
        if (PyTuple_GET_ITEM(dtypes, k) == (PyObject *)shared) return shared;
    return NULL;
}

PyObject *gs_promote(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    enum { NAMES = 1, DTYPES, VALUES };
    bool is_regular = count > VALUES && PyTuple_Check(args[NAMES]) && PyTuple_Check(args[DTYPES]) &&
                      PyTuple_GET_SIZE(args[NAMES]) == count - VALUES;
    PyArray_Descr *dtype = is_regular ? shared_dtype(args[NAMES], args[DTYPES], args + VALUES) : NULL;
    if (!dtype) return PyObject_Vectorcall(promote_in_python, args, count, NULL);
    PyObject *tensors = PyTuple_New(count - VALUES);
    for (Py_ssize_t k = VALUES; tensors && k < count; k++) {
        PyObject *tensor =
            is_number(args[k]) ? number_as_tensor(args[k], gs_dtype_of(dtype)) : Py_NewRef(args[k]);
        PyTuple_SET_ITEM(tensors, k - VALUES, tensor);
        if (!tensor) Py_CLEAR(tensors);
    }
    return tensors;
}

PyObject *gs_set_tensor_types(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!PyArg_ParseTuple(args, "O!O", &PyType_Type, &tensor_type, &storage_type)) return NULL;
    Py_INCREF(tensor_type);
    Py_INCREF(storage_type);
    for (const PyMemberDef *slot = tensor_type->tp_members; slot->name; slot++) {
        if (strcmp(slot->name, "_data") == 0) data_offset = slot->offset;
        if (strcmp(slot->name, "_storage") == 0) storage_offset = slot->offset;
    }
    Py_RETURN_NONE;
}

PyObject *gs_set_general_promote(PyObject *Py_UNUSED(module), PyObject *function) {
    Py_XSETREF(promote_in_python, Py_NewRef(function));
    Py_RETURN_NONE;
}
