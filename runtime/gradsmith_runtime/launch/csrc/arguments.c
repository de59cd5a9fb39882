/* Python values as the kernels take them. */
#include "python.h"

#include "blocks.h"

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

int gs_stored_dtype_of(PyArray_Descr *descr) {
    if (PyDataType_ELSIZE(descr) != 2 || !PyArray_ISNBO(descr->byteorder)) return gs_dtype_of(descr);
    if (descr->type_num == NPY_HALF) return GS_FLOAT16_DATA;
    return strcmp(descr->typeobj->tp_name, "ml_dtypes.bfloat16") ? -1 : GS_BFLOAT16_DATA;
}

PyArray_Descr *gs_descr_of(gs_dtype dtype) {
    static const int numbers[] = {NPY_BOOL,    NPY_INT32,   NPY_INT64,
                                  NPY_FLOAT32, NPY_FLOAT64, [GS_FLOAT16_DATA] = NPY_HALF};
    if (dtype != GS_BFLOAT16_DATA) return PyArray_DescrFromType(numbers[dtype]);
    /* NumPy knows this name once ml_dtypes is imported, as it is by the bridges. */
    static PyArray_Descr *bfloat16;
    PyObject *name = bfloat16 ? NULL : PyUnicode_FromString("bfloat16");
    if (name) PyArray_DescrConverter(name, &bfloat16);
    Py_XDECREF(name);
    return (PyArray_Descr *)Py_XNewRef(bfloat16);
}

const gs_kernel *gs_pick_variant(const gs_kernel_object *self, PyObject *dtype) {
    int code = PyArray_DescrCheck(dtype) ? gs_stored_dtype_of((PyArray_Descr *)dtype) : -1;
    bool is_half = code >= 0 && gs_is_half(code);
    /* A formula may compute in a wider dtype than it stores, as it does for bool. */
    for (int wider = is_half ? GS_FLOAT32_DATA : code; code >= 0 && wider < GS_T_DATA; wider++)
        if (self->variants[wider] && (wider == code || is_half || !self->variants[wider]->body))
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
