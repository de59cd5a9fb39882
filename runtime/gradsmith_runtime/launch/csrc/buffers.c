/* Allocates large outputs from the buffer pool, and has the pool give way to any other array. */
#include "python.h"

#include "blocks.h"
#include "buffer_pool.h"

#define SMALLEST_KEPT (64 << 10)

static PyObject *allocator;
static PyDataMemAllocator numpys;

static void *allocate(void *Py_UNUSED(context), size_t size) { return gs_take_buffer(size); }

static void release(void *Py_UNUSED(context), void *data, size_t Py_UNUSED(size)) {
    if (data) gs_give_buffer(data);
}

static void *allocate_zeroed(void *context, size_t count, size_t item) {
    void *data = allocate(context, count * item);
    return data ? memset(data, 0, count * item) : NULL;
}

static void *reallocate(void *context, void *old, size_t size) {
    void *data = allocate(context, size);
    if (!data || !old) return data;
    size_t held = gs_buffer_capacity(old);
    memcpy(data, old, held < size ? held : size);
    release(context, old, held);
    return data;
}

static void *malloc_or_retry(void *context, size_t size) {
    void *data = numpys.malloc(context, size);
    if (data) return data;
    gs_release_buffers();
    return numpys.malloc(context, size);
}

static void *calloc_or_retry(void *context, size_t count, size_t item) {
    void *data = numpys.calloc(context, count, item);
    if (data) return data;
    gs_release_buffers();
    return numpys.calloc(context, count, item);
}

static void *realloc_or_retry(void *context, void *old, size_t size) {
    void *data = numpys.realloc(context, old, size);
    if (data || !size) return data;
    gs_release_buffers();
    return numpys.realloc(context, old, size);
}

/* PyDataMem_SetHandler would reach only this thread's context, so the default handler itself is
 * wrapped. It behaves as before until an allocation fails. */
static int wrap_default_handler(void) {
    static PyDataMem_Handler wrapped;
    if (numpys.malloc) return 0;
    PyDataMem_Handler *usual = PyCapsule_GetPointer(PyDataMem_DefaultHandler, "mem_handler");
    if (!usual) return -1;
    wrapped = *usual;
    numpys = usual->allocator;
    wrapped.allocator.malloc = malloc_or_retry;
    wrapped.allocator.calloc = calloc_or_retry;
    wrapped.allocator.realloc = realloc_or_retry;
    return PyCapsule_SetPointer(PyDataMem_DefaultHandler, &wrapped);
}

int gs_start_buffers(void) {
    static PyDataMem_Handler handler = {
        "gradsmith", 1, {NULL, allocate, allocate_zeroed, reallocate, release}};
    allocator = PyCapsule_New(&handler, "mem_handler", NULL);
    return allocator ? wrap_default_handler() : -1;
}

PyObject *gs_new_array(gs_dtype dtype, int ndim, const npy_intp *shape, const npy_intp *strides) {
    double bytes = (double)gs_item_bytes(dtype);
    for (int axis = 0; axis < ndim; axis++) bytes *= (double)shape[axis];
    PyObject *usual = NULL;
    if (bytes >= SMALLEST_KEPT && !(usual = PyDataMem_SetHandler(allocator))) return NULL;
    PyArray_Descr *descr = gs_descr_of(dtype);
    PyObject *array =
        descr ? PyArray_NewFromDescr(&PyArray_Type, descr, ndim, shape, strides, NULL, 0, NULL) : NULL;
    if (usual) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        Py_XDECREF(PyDataMem_SetHandler(usual));
        PyErr_Restore(type, value, traceback);
        Py_DECREF(usual);
    }
    return array;
}
