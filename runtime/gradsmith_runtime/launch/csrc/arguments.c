/* Python values as the kernels take them. */
#include "python.h"

int gs_dtype_of(PyArray_Descr *descr) {
    if (!PyArray_ISNBO(descr->byteorder)) return -1;
    switch (descr->type_num) {
    case NPY_BOOL: return GS_BOOL_DATA;
    case NPY_FLOAT: return GS_FLOAT32_DATA;
    case NPY_DOUBLE: return GS_FLOAT64_DATA;
    case NPY_INT:
    case NPY_LONG:
    case NPY_LONGLONG: return PyDataType_ELSIZE(descr) == 4 ? GS_INT32_DATA : GS_INT64_DATA;
    default: return -1;
    }
}

const gs_kernel *gs_pick_variant(const gs_kernel_object *self, PyObject *dtype) {
    int code = PyArray_DescrCheck(dtype) ? gs_dtype_of((PyArray_Descr *)dtype) : -1;
    /* A formula may compute in a wider dtype than it stores, as it does for bool. */
    for (int wider = code; code >= 0 && wider < GS_T_DATA; wider++)
        if (self->variants[wider] && (wider == code || !self->variants[wider]->body))
            return self->variants[wider];
    PyErr_Format(PyExc_TypeError, "this kernel was not compiled for %S", dtype);
    return NULL;
}

static int read_whole_number(const gs_kernel *kernel, PyObject *value, int64_t *number) {
    if (PyFloat_Check(value)) {
        double real = PyFloat_AS_DOUBLE(value);
        if (!(fabs(real) < 0x1p63) || real != (double)(int64_t)real) {
            PyErr_Format(PyExc_TypeError,
                         "%s: cannot compute with %R on integer tensors; convert them to a float "
                         "dtype", kernel->op, value);
            return -1;
        }
        *number = (int64_t)real;
        return 0;
    }
    *number = PyLong_AsLongLong(value);
    return *number == -1 && PyErr_Occurred() ? -1 : 0;
}

int gs_read_attributes(const gs_kernel *kernel, PyObject *const *values, gs_scalar *attributes) {
    for (int k = 0; kernel->attributes[k]; k++) {
        char kind = kernel->attributes[k];
        bool is_narrow = kind == 'e' && kernel->dtype == GS_INT32_DATA;
        if (kind == 'e') kind = kernel->dtype >= GS_FLOAT32_DATA ? 'r' : 'i';
        if (values[k] == Py_None) {
            attributes[k].integer = 0;
        } else if (kind == 'r') {
            attributes[k].real = PyFloat_AsDouble(values[k]);
            if (attributes[k].real == -1 && PyErr_Occurred()) return -1;
        } else if (kind == 'i') {
            if (read_whole_number(kernel, values[k], &attributes[k].integer) < 0) return -1;
            if (is_narrow && attributes[k].integer != (int32_t)attributes[k].integer) {
                PyErr_Format(PyExc_OverflowError, "%s: %R does not fit int32", kernel->op, values[k]);
                return -1;
            }
        } else if (!(attributes[k].pointer = PyBytes_AsString(values[k]))) {
            return -1;
        }
    }
    return 0;
}
