/* The extension module through which Python calls generated kernels. Its types are in native.py. */
#define GS_IMPORTS_NUMPY
#include "python.h"

#include "buffer_pool.h"
#include "dense.h"
#include "gpu.h"
#include "threads.h"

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

static PyObject *run_gpu_address(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromVoidPtr((void *)gs_run_gpu);
}

static PyObject *publish_gpu(PyObject *Py_UNUSED(module), PyObject *args) {
    long long key;
    unsigned long long function, launcher;
    if (!PyArg_ParseTuple(args, "LKK", &key, &function, &launcher)) return NULL;
    if (gs_publish_gpu(key, (void *)(uintptr_t)function, (gs_kernel_launcher *)(uintptr_t)launcher) < 0)
        return PyErr_NoMemory();
    Py_RETURN_NONE;
}

static PyObject *run_gpu(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *words, *problem;
    Py_ssize_t bytes;
    PyObject *addresses;
    unsigned long long stream;
    if (!PyArg_ParseTuple(args, "y#O!K", &words, &bytes, &PyList_Type, &addresses, &stream)) return NULL;
    int count = (int)PyList_GET_SIZE(addresses);
    char *buffers[count + 1];
    for (int k = 0; k < count; k++) buffers[k] = PyLong_AsVoidPtr(PyList_GET_ITEM(addresses, k));
    if (PyErr_Occurred()) return NULL;
    /* A launch waits while the stream's queue is full. */
    Py_BEGIN_ALLOW_THREADS
    problem = gs_run_gpu((const int64_t *)words, bytes / sizeof(int64_t), buffers, count, (void *)(uintptr_t)stream);
    Py_END_ALLOW_THREADS
    if (problem) return PyErr_Format(PyExc_RuntimeError, "%s", problem);
    Py_RETURN_NONE;
}

static PyObject *find_openmp(PyObject *Py_UNUSED(module), PyObject *path) {
    if (!PyBytes_AsString(path)) return NULL;
    gs_find_openmp(PyBytes_AS_STRING(path));
    Py_RETURN_NONE;
}

static PyObject *call_on_openmp(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t count, PyObject *keywords) {
    if (!count) return PyErr_Format(PyExc_TypeError, "call_on_openmp() takes a kernel first");
    gs_use_openmp(true);
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, count - 1, keywords);
    gs_use_openmp(false);
    return result;
}

static PyMethodDef functions[] = {
    {"adopt", gs_adopt, METH_O, NULL},
    {"bytes_moved", (PyCFunction)(void (*)(void))gs_bytes_moved, METH_FASTCALL, NULL},
    {"call_on_openmp", (PyCFunction)(void (*)(void))call_on_openmp, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"empty", empty, METH_VARARGS, NULL},
    {"find_openmp", find_openmp, METH_O, NULL},
    {"get_threads", get_threads, METH_NOARGS, NULL},
    {"matmul", gs_matmul, METH_VARARGS, NULL},
    {"next_order", gs_next_order, METH_NOARGS, NULL},
    {"promote", (PyCFunction)(void (*)(void))gs_promote, METH_FASTCALL, NULL},
    {"publish_gpu", publish_gpu, METH_VARARGS, NULL},
    {"release_buffers", release_buffers, METH_NOARGS, NULL},
    {"run_graph", (PyCFunction)(void (*)(void))gs_run_graph, METH_FASTCALL, NULL},
    {"run_dense", gs_call_dense, METH_VARARGS, NULL},
    {"run_dense_address", run_dense_address, METH_NOARGS, NULL},
    {"run_gpu", run_gpu, METH_VARARGS, NULL},
    {"run_gpu_address", run_gpu_address, METH_NOARGS, NULL},
    {"set_blas_finder", gs_set_blas_finder, METH_O, NULL},
    {"set_general_promote", gs_set_general_promote, METH_O, NULL},
    {"set_tensor_type", gs_set_tensor_type, METH_O, NULL},
    {"set_threads", set_threads, METH_VARARGS, NULL},
    {"set_wrapper_type", gs_set_wrapper_type, METH_O, NULL},
    {"shapes_of", (PyCFunction)(void (*)(void))gs_shapes_of, METH_FASTCALL, NULL},
    {"view_capsule", gs_view_capsule, METH_O, NULL},
    {"wrap", (PyCFunction)(void (*)(void))gs_wrap, METH_FASTCALL, NULL},
    {"wrap_kernels", gs_wrap_kernels, METH_O, NULL},
    {0}};

PyMODINIT_FUNC PyInit__gradsmith_core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_gradsmith_core",
                                     .m_size = -1, .m_methods = functions};
    import_array();
    if (PyType_Ready(&gs_kernel_type) < 0 || gs_start_calls() < 0 || gs_start_buffers() < 0 ||
        gs_start_matmul() < 0 || gs_start_graph() < 0 || gs_start_signals() < 0)
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &gs_storage_type) < 0) Py_CLEAR(module);
    if (module && PyModule_AddType(module, &gs_node_type) < 0) Py_CLEAR(module);
    if (module && PyModule_AddType(module, &gs_quick_method_type) < 0) Py_CLEAR(module);
    if (module && gs_add_settings(module) < 0) Py_CLEAR(module);
    return module;
}
