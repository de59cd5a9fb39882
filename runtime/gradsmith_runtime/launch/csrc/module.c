/* The extension module through which Python calls generated kernels. Its types are in native.py. */
#define GS_IMPORTS_NUMPY
#include "python.h"

#include <stddef.h>

#include "buffer_pool.h"
#include "dense.h"
#include "threads.h"

#define MOST_OPERANDS 256

static PyObject *call_kernel(PyObject *self, PyObject *const *args, size_t count,
                             PyObject *Py_UNUSED(keywords)) {
    return gs_launch((gs_kernel_object *)self, NULL, args, PyVectorcall_NARGS(count));
}

static PyObject *call_into(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    if (count < 1 || !PyTuple_Check(args[0]))
        return PyErr_Format(PyExc_TypeError, "into() takes a tuple of targets first");
    return gs_launch((gs_kernel_object *)self, args[0], args + 1, count - 1);
}

/* The caller has checked the layout: each array is contiguous in its last `core` axes, and the
 * axes before those broadcast to the outer axes of the last array. */
static PyObject *call_slices(PyObject *self, PyObject *args) {
    PyObject *dtype, *arrays, *cores, *size_values, *attribute_values;
    int first_zeroed, split, in_place;
    if (!PyArg_ParseTuple(args, "OO!O!iO!O!ip", &dtype, &PyTuple_Type, &arrays, &PyTuple_Type, &cores,
                          &first_zeroed, &PyTuple_Type, &size_values, &PyTuple_Type,
                          &attribute_values, &split, &in_place))
        return NULL;
    const gs_kernel *kernel = gs_pick_variant((gs_kernel_object *)self, dtype);
    if (!kernel) return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(arrays), size_count = PyTuple_GET_SIZE(size_values);
    if (!kernel->body || count < 1 || count > MOST_OPERANDS || PyTuple_GET_SIZE(cores) != count ||
        split >= size_count ||
        !PyArray_Check(PyTuple_GET_ITEM(arrays, count - 1)) ||
        (size_t)PyTuple_GET_SIZE(attribute_values) != strlen(kernel->attributes))
        return PyErr_Format(PyExc_TypeError, "wrong arguments for the kernel %s", kernel->name);
    gs_scalar attributes[PyTuple_GET_SIZE(attribute_values) + 1];
    if (gs_read_attributes(kernel, PySequence_Fast_ITEMS(attribute_values), attributes) < 0)
        return NULL;
    int64_t sizes[size_count + 1], slice_bytes[count], strides[count][NPY_MAXDIMS];
    int64_t extents[NPY_MAXDIMS];
    for (Py_ssize_t k = 0; k < size_count; k++)
        sizes[k] = PyLong_AsLongLong(PyTuple_GET_ITEM(size_values, k));
    gs_job job = {.kernel = kernel, .attributes = attributes};
    gs_operand operands[count];
    for (Py_ssize_t k = count - 1; k >= 0; k--) {
        PyArrayObject *array = (PyArrayObject *)PyTuple_GET_ITEM(arrays, k);
        operands[k] = (gs_operand){.strides = strides[k]};
        slice_bytes[k] = 0;
        if (!PyArray_Check(array)) continue;
        int outer = PyArray_NDIM(array) - (int)PyLong_AsLong(PyTuple_GET_ITEM(cores, k));
        if (k == count - 1) job.ndim = outer;
        for (int axis = 0; axis < job.ndim; axis++) {
            int own = axis - (job.ndim - outer);
            if (k == count - 1) extents[axis] = PyArray_DIM(array, axis);
            strides[k][axis] = own < 0 || PyArray_DIM(array, own) == 1 ? 0 : PyArray_STRIDE(array, own);
        }
        operands[k].data = PyArray_BYTES(array);
        slice_bytes[k] = PyArray_ITEMSIZE(array) *
                         PyArray_MultiplyList(PyArray_DIMS(array) + outer, PyArray_NDIM(array) - outer);
    }
    if (PyErr_Occurred()) return NULL;
    gs_released_gil gil;
    job.watch = gs_release_gil(&gil, !in_place);
    gs_run_body(&(gs_body_call){&job, extents, operands, slice_bytes, sizes, (int)count,
                                (int)size_count, first_zeroed, split});
    if (gs_restore_gil(&gil) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef kernel_methods[] = {
    {"into", (PyCFunction)(void (*)(void))call_into, METH_FASTCALL, NULL},
    {"pack", (PyCFunction)(void (*)(void))gs_pack_attributes, METH_FASTCALL, NULL},
    {"publish", gs_publish_kernel, METH_O, NULL},
    {"slices", call_slices, METH_VARARGS, NULL},
    {0}};

static PyTypeObject kernel_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "gradsmith_runtime.Kernel",
    .tp_basicsize = sizeof(gs_kernel_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(gs_kernel_object, call),
    .tp_call = PyVectorcall_Call,
    .tp_methods = kernel_methods};

static PyObject *wrap_kernels(PyObject *Py_UNUSED(module), PyObject *address) {
    const gs_kernel *const *table = PyLong_AsVoidPtr(address);
    PyObject *by_name = table ? PyDict_New() : NULL;
    for (; by_name && *table; table++) {
        gs_kernel_object *object = (gs_kernel_object *)PyDict_GetItemString(by_name, (*table)->name);
        if (!object) {
            object = (gs_kernel_object *)PyType_GenericAlloc(&kernel_type, 0);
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

static PyObject *empty(PyObject *Py_UNUSED(module), PyObject *args) {
    PyArray_Dims shape = {NULL, 0};
    PyArray_Descr *descr;
    if (!PyArg_ParseTuple(args, "O&O!", PyArray_IntpConverter, &shape, &PyArrayDescr_Type, &descr))
        return NULL;
    int dtype = gs_dtype_of(descr);
    PyObject *array = dtype >= 0 ? gs_new_array(dtype, shape.len, shape.ptr, NULL)
                                 : PyArray_Empty(shape.len, shape.ptr,
                                                 (PyArray_Descr *)Py_NewRef(descr), 0);
    PyDimMem_FREE(shape.ptr);
    return array;
}

static PyObject *release_buffers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    gs_release_buffers();
    Py_RETURN_NONE;
}

static PyObject *set_threads(PyObject *Py_UNUSED(module), PyObject *args) {
    int count;
    if (!PyArg_ParseTuple(args, "i", &count)) return NULL;
    gs_set_threads(count);
    Py_RETURN_NONE;
}

static PyObject *get_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromLong(gs_get_threads());
}

static PyObject *run_dense_address(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromVoidPtr((void *)gs_run_dense);
}

static PyObject *find_team(PyObject *Py_UNUSED(module), PyObject *path) {
    if (!PyBytes_AsString(path)) return NULL;
    gs_find_team(PyBytes_AS_STRING(path));
    Py_RETURN_NONE;
}

static PyObject *call_as_guest(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (!count) return PyErr_Format(PyExc_TypeError, "call_as_guest() takes a kernel first");
    gs_be_guest(true);
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, count - 1, NULL);
    gs_be_guest(false);
    return result;
}

static PyMethodDef functions[] = {
    {"adopt", gs_adopt, METH_O, NULL},
    {"bytes_moved", (PyCFunction)(void (*)(void))gs_bytes_moved, METH_FASTCALL, NULL},
    {"call_as_guest", (PyCFunction)(void (*)(void))call_as_guest, METH_FASTCALL, NULL},
    {"empty", empty, METH_VARARGS, NULL},
    {"find_team", find_team, METH_O, NULL},
    {"get_threads", get_threads, METH_NOARGS, NULL},
    {"matmul", gs_matmul, METH_VARARGS, NULL},
    {"next_order", gs_next_order, METH_NOARGS, NULL},
    {"promote", (PyCFunction)(void (*)(void))gs_promote, METH_FASTCALL, NULL},
    {"release_buffers", release_buffers, METH_NOARGS, NULL},
    {"run_graph", (PyCFunction)(void (*)(void))gs_run_graph, METH_FASTCALL, NULL},
    {"run_dense", gs_call_dense, METH_VARARGS, NULL},
    {"run_dense_address", run_dense_address, METH_NOARGS, NULL},
    {"set_blas_finder", gs_set_blas_finder, METH_O, NULL},
    {"set_general_promote", gs_set_general_promote, METH_O, NULL},
    {"set_tensor_type", gs_set_tensor_type, METH_O, NULL},
    {"set_threads", set_threads, METH_VARARGS, NULL},
    {"set_wrapper_type", gs_set_wrapper_type, METH_O, NULL},
    {"shapes_of", (PyCFunction)(void (*)(void))gs_shapes_of, METH_FASTCALL, NULL},
    {"wrap", (PyCFunction)(void (*)(void))gs_wrap, METH_FASTCALL, NULL},
    {"wrap_kernels", wrap_kernels, METH_O, NULL},
    {0}};

PyMODINIT_FUNC PyInit__gradsmith_core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_gradsmith_core",
                                     .m_size = -1, .m_methods = functions};
    import_array();
    if (PyType_Ready(&kernel_type) < 0 || gs_start_buffers() < 0 || gs_start_matmul() < 0 ||
        gs_start_graph() < 0 || gs_start_signals() < 0)
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &gs_storage_type) < 0) Py_CLEAR(module);
    if (module && PyModule_AddType(module, &gs_node_type) < 0) Py_CLEAR(module);
    if (module && gs_add_settings(module) < 0) Py_CLEAR(module);
    return module;
}
