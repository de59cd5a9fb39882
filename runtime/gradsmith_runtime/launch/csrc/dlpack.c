/* Views another library's tensor as an array, through a capsule of DLPack. NumPy's own function
 * lacks bfloat16, and takes several times as long as a small kernel. */
#include "python.h"

#include "blocks.h"

/* The start of a DLManagedTensor. */
typedef struct {
    char *data;
    int32_t device_type, device_id, ndim;
    uint8_t kind, bits;
    uint16_t lanes;
    int64_t *dims, *strides; /* strides count elements, and are NULL for row-major */
    uint64_t byte_offset;
} dl_tensor;

enum { DL_INT = 0, DL_FLOAT = 2, DL_BFLOAT = 4, DL_BOOL = 6 };
enum { DL_CPU = 1, DL_PINNED = 3 };

static int dtype_of(const dl_tensor *tensor) {
    switch (tensor->kind << 8 | tensor->bits) {
    case DL_BOOL << 8 | 8: return GS_BOOL_DATA;
    case DL_INT << 8 | 32: return GS_INT32_DATA;
    case DL_INT << 8 | 64: return GS_INT64_DATA;
    case DL_FLOAT << 8 | 16: return GS_FLOAT16_DATA;
    case DL_FLOAT << 8 | 32: return GS_FLOAT32_DATA;
    case DL_FLOAT << 8 | 64: return GS_FLOAT64_DATA;
    case DL_BFLOAT << 8 | 16: return GS_BFLOAT16_DATA;
    default: return -1;
    }
}

/* The capsule stays unused, so it frees the tensor when the array lets go of it. */
PyObject *gs_view_capsule(PyObject *Py_UNUSED(module), PyObject *capsule) {
    static int64_t nothing;
    const dl_tensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");
    if (!tensor) return NULL;
    int dtype = dtype_of(tensor), ndim = tensor->ndim;
    bool is_here = tensor->device_type == DL_CPU || tensor->device_type == DL_PINNED;
    if (dtype < 0 || !is_here || ndim > NPY_MAXDIMS)
        return PyErr_Format(PyExc_TypeError, "expected a tensor on the CPU, of a kernel's dtype");
    if (!tensor->data && gs_volume(ndim, tensor->dims))
        return PyErr_Format(PyExc_RuntimeError, "the tensor has no memory, or has freed it");
    npy_intp strides[NPY_MAXDIMS];
    for (int axis = 0; tensor->strides && axis < ndim; axis++)
        strides[axis] = tensor->strides[axis] * gs_item_bytes(dtype);
    PyArray_Descr *descr = gs_descr_of(dtype);
    char *data = tensor->data ? tensor->data + tensor->byte_offset : (char *)&nothing;
    PyObject *array = descr ? PyArray_NewFromDescr(&PyArray_Type, descr, ndim, (npy_intp *)tensor->dims,
                                                   tensor->strides ? strides : NULL, data, 0, NULL)
                            : NULL;
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(capsule)) < 0) Py_CLEAR(array);
    return array;
}
